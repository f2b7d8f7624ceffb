#pragma once

// The networks' training passes on fused layers. A build that cannot have them compiles absent.cpp in their place.

#include <optional>
#include <string>

#include <ringside/torch.hpp>

namespace ringside::networks {
struct Gpt;
struct ResNet;
}  // namespace ringside::networks

namespace ringside::fused {

/// Why this build or this device cannot run fused layers, or nothing if they can. Ask before making a fused network.
std::optional<std::string> obstacle(at::Device device);

/// These run under bf16 autocast. They never wait for the device, so they can be captured in a graph.
torch::Scores score(networks::ResNet& network, const at::Tensor& images, const at::Tensor& labels);
torch::Scores score(networks::Gpt& network, const at::Tensor& tokens, const at::Tensor& targets);

}  // namespace ringside::fused

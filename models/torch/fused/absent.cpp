// For a build without fused layers.

#include "models/torch/fused/fused.hpp"

namespace ringside::fused {
namespace {

constexpr const char* kAbsent = "fused layers need a build with nvcc, and with LibTorch 2.8 or later for CUDA";

}  // namespace

std::optional<std::string> obstacle(at::Device /*device*/) { return kAbsent; }

torch::Scores score(networks::ResNet& /*network*/, const at::Tensor& /*images*/, const at::Tensor& /*labels*/) {
  throw InputError(kAbsent);
}

torch::Scores score(networks::Gpt& /*network*/, const at::Tensor& /*tokens*/, const at::Tensor& /*targets*/) {
  throw InputError(kAbsent);
}

}  // namespace ringside::fused

#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include <ringside/context.hpp>
#include <ringside/model.hpp>

#include "platform/base/plugin.hpp"

namespace ringside::models {

inline constexpr std::array kModelNames{"mlp", "resnet18", "resnet50", "gpt2", "gpt2-tiny"};

enum class Precision { kFloat32, kTf32, kBfloat16 };
/// Of a fast path: `kAuto` takes it where every rank can, and `kOn` is an error where one cannot.
enum class Choice { kAuto, kOn, kOff };

struct ModelRequest {
  std::string name;
  /// Of the training data, which sets the sizes of the first and the last layer.
  SampleSpec spec;
  std::uint64_t seed = 0;
  Precision precision = Precision::kFloat32;
  Choice replay = Choice::kAuto;
  Choice fused = Choice::kAuto;
};

/// Collective.
std::unique_ptr<Model> make_model(const ModelRequest& request, Context& context);

/// Whether all ranks take the fast path that `option` chooses. `obstacle` says why this rank cannot, or is empty.
/// Collective.
bool all_ranks_take(Context& context, const std::string& option, Choice choice, const std::string& obstacle);

/// Makes the ResNets and GPT-2.
inline constexpr base::Plugin<decltype(make_model)> kTorchPlugin{
    "torch_models", "LibTorch",
    "in Ringside's sources, 'cmake --preset release $(scripts/wheels)' gets it for the next build"};

}  // namespace ringside::models

#pragma once

#include <array>
#include <memory>
#include <string>

#include <ringside/builtin_models.hpp>

#include "models/blueprint.hpp"
#include "platform/base/plugin.hpp"

namespace ringside::models {

inline constexpr std::array kModelNames{"mlp", "resnet18", "resnet50", "gpt2", "gpt2-tiny"};

/// Throws if the request is for what only LibTorch's models have.
void require_mlp_can(const ModelRequest& request);

/// Whether all ranks take the fast path that `option` chooses. `obstacle` says why this rank cannot, or is empty.
/// Collective.
bool all_ranks_take(Context& context, const std::string& option, Choice choice, const std::string& obstacle);

/// Puts a warning in the report. Collective.
void warn(Context& context, const std::string& warning);

/// Makes the ResNets and GPT-2.
inline constexpr base::Plugin<std::unique_ptr<Model>(Context&, const ModelRequest&, const Blueprint&)> kTorchPlugin{
    "torch_models", "LibTorch",
    "in Ringside's sources, 'cmake --preset release $(scripts/wheels)' gets it for the next build"};

}  // namespace ringside::models

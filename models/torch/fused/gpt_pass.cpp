#include "models/torch/fused/fused.hpp"
#include "models/torch/fused/layers.hpp"
#include "models/torch/gpt.hpp"

namespace ringside::fused {

torch::Scores score(networks::Gpt& network, const Tensor& tokens, const Tensor& targets) {
  // Each branch joins the residual stream inside the layer norm that follows it.
  Tensor residual = network.embed(tokens).flatten(0, 1);
  std::optional<Tensor> branch;
  const auto add_and_normalise = [&](const networks::LayerNorm& norm) {
    const Normalised result = add_layer_norm(residual, branch, norm.weight, norm.bias);
    residual = result.sum;
    return result.y;
  };
  for (const auto& block : network.blocks) {
    const Tensor x = add_and_normalise(*block->first_norm);
    const Tensor spread = fused::linear(x, block->spread->weight, block->spread->bias);
    const Tensor mixed = block->attend(spread.view({tokens.size(0), tokens.size(1), -1}));
    branch = block->drop_out(fused::linear(mixed.flatten(0, 1), block->merge->weight, block->merge->bias));
    const Tensor hidden = linear_gelu(add_and_normalise(*block->second_norm), block->up->weight, block->up->bias);
    branch = block->drop_out(fused::linear(hidden, block->down->weight, block->down->bias));
  }
  const Tensor losses =
      head_losses(add_and_normalise(*network.norm), network.tokens, targets.flatten(), network.label_smoothing);
  return torch::mean_over_targets(targets, losses);
}

}  // namespace ringside::fused

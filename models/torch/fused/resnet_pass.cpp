#include <ATen/ops/_foreach_add.h>

#include <vector>

#include "models/torch/fused/fused.hpp"
#include "models/torch/fused/layers.hpp"
#include "models/torch/resnet.hpp"

namespace ringside::fused {
namespace {

/// With more channels than this, cuDNN has no need of folding.
constexpr std::int64_t kMaxChannelsToFold = 4;

/// One kernel casts and reorders for cuDNN. The stored weights stay row-major fp32.
Tensor for_cudnn(const Tensor& x) { return x.to(at::kBFloat16, false, false, at::MemoryFormat::ChannelsLast); }

class ResNetPass {
 public:
  /// The features of each image, before the classifier.
  Tensor run(networks::ResNet& network, const Tensor& images) {
    const Tensor pooled = max_pool(normalise(*network.norm, stem(*network.first, images)).first);
    Twins x{pooled, pooled};
    for (const auto& block : network.blocks) x = residual(*block, x);
    if (!counters_.empty()) at::_foreach_add_(counters_, 1);
    return x.first.mean({2, 3});
  }

 private:
  static Tensor convolve(networks::Convolution& layer, const Tensor& x) {
    return layer.convolve(x, for_cudnn(layer.weight));
  }

  static Tensor stem(networks::Stem& layer, const Tensor& images) {
    const bool is_folded = layer.is_folded(images);
    if (!is_folded && images.size(1) > kMaxChannelsToFold) return convolve(layer, for_cudnn(images));
    const Tensor folded = is_folded ? for_cudnn(images) : networks::fold_images(images);
    Tensor y = layer.convolve_folded(folded, for_cudnn(networks::fold_weight(layer.weight)));
    if (!is_folded) layer.note(images, y);
    return y;
  }

  Twins normalise(const networks::BatchNorm& layer, const Tensor& x, const std::optional<Tensor>& shortcut = {},
                  Activation activation = Activation::kRelu) {
    if (layer.learns_from(x)) counters_.push_back(layer.batches);
    return batch_norm(x, {layer.weight, layer.bias, layer.mean, layer.variance, layer.is_training()}, shortcut,
                      activation);
  }

  Twins residual(const networks::Residual& block, const Twins& x) {
    Tensor shortcut = x.second;
    if (const auto& stage = block.downsample)
      shortcut = normalise(*stage->norm, convolve(*stage->convolution, shortcut), {}, Activation::kNone).first;
    Tensor y = x.first;
    const networks::Stage& last = block.stages.back();
    for (const networks::Stage& stage : block.stages) {
      if (&stage != &last) y = normalise(*stage.norm, convolve(*stage.convolution, y)).first;
    }
    return normalise(*last.norm, convolve(*last.convolution, y), shortcut);
  }

  /// Of the batch norms that learnt. One launch steps them all.
  std::vector<Tensor> counters_;
};

}  // namespace

torch::Scores score(networks::ResNet& network, const Tensor& images, const Tensor& labels) {
  return torch::classify((*network.last)(ResNetPass().run(network, networks::as_images(images))), labels,
                         network.label_smoothing);
}

}  // namespace ringside::fused

#pragma once

// He et al.'s residual networks, with the stride in the 3x3 convolution and torchvision's names for the tensors.

#include <array>
#include <optional>
#include <vector>

#include "models/torch/folding.hpp"
#include "models/torch/network.hpp"

namespace ringside::networks {

/// Gives images a dimension of channels if they have none, and divides bytes by 255. The result is fp32, unless the
/// images are bf16 and autocast would only narrow them again.
inline Tensor as_images(const Tensor& x) {
  if (x.dim() != 3 && x.dim() != 4) throw InputError(c10::str("a ResNet needs a batch of images, not ", x.sizes()));
  Tensor images = x.dim() == 3 ? x.unsqueeze(1) : x;
  if (x.scalar_type() == at::kByte) return images.to(at::kFloat).div_(255);
  if (x.scalar_type() == at::kBFloat16 && at::autocast::is_autocast_enabled(x.device().type())) return images;
  return images.to(at::kFloat);
}

struct Convolution : Layer {
  Convolution(std::int64_t in, std::int64_t out, std::int64_t size, std::int64_t step)
      : weight(register_parameter(
            "weight", ::torch::randn({out, in, size, size}) * std::sqrt(2.0 / static_cast<double>(out * size * size)))),
        stride(step) {}

  Tensor operator()(const Tensor& x) override { return convolve(x, weight); }

  /// `filters` is the weight, in any type and memory order.
  Tensor convolve(const Tensor& x, const Tensor& filters) {
    Tensor y = at::conv2d(x, filters, {}, stride, weight.size(2) / 2);
    note(x, y);
    return y;
  }

  void note(const Tensor& x, const Tensor& y) {
    inputs = x.size(1) * x.size(2) * x.size(3);
    outputs = y.size(1) * y.size(2) * y.size(3);
  }

  Tensor weight;
  std::int64_t stride;
  /// For each sample of the latest batch.
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
};

/// The first convolution, which also takes images that are already folded.
struct Stem : Convolution {
  Stem(std::int64_t in, std::int64_t out) : Convolution(in, out, 7, 2) {}

  Tensor operator()(const Tensor& x) override {
    return is_folded(x) ? convolve_folded(x, fold_weight(weight)) : convolve(x, weight);
  }

  /// Throws if the images are of neither kind.
  [[nodiscard]] bool is_folded(const Tensor& x) const {
    const std::int64_t channels = weight.size(1);
    if (x.size(1) == channels) return false;
    if (x.size(1) == folded_channels(channels) && std::min(x.size(2), x.size(3)) > kFoldMargins) return true;
    throw InputError(c10::str("this ResNet takes images of ", channels, " channels, or of ", folded_channels(channels),
                              " when folded, not a batch of ", x.sizes()));
  }

  /// Its work counts as that of the convolution that it stands for, on images of even sizes.
  Tensor convolve_folded(const Tensor& folded, const Tensor& filters) {
    Tensor y = at::conv2d(folded, filters);
    note(folded, y);
    inputs = 4 * weight.size(1) * y.size(2) * y.size(3);
    return y;
  }
};

struct BatchNorm : Layer {
  explicit BatchNorm(std::int64_t channels)
      : weight(register_parameter("weight", ::torch::ones({channels}))),
        bias(register_parameter("bias", ::torch::zeros({channels}))),
        mean(register_buffer("running_mean", ::torch::zeros({channels}))),
        variance(register_buffer("running_var", ::torch::ones({channels}))),
        batches(register_buffer("num_batches_tracked", ::torch::zeros({}, at::kLong))) {}

  /// An epoch's last batch may leave a rank one value for each channel, which has no variance.
  [[nodiscard]] bool learns_from(const Tensor& x) const { return is_training() && x.numel() > x.size(1); }

  Tensor operator()(const Tensor& x) override {
    const bool learns = learns_from(x);
    if (learns) batches.add_(1);
    return at::batch_norm(x, weight, bias, mean, variance, learns, 0.1, 1e-5, true);
  }

  Tensor weight;
  Tensor bias;
  Tensor mean;
  Tensor variance;
  Tensor batches;
};

struct Stage {
  Tensor operator()(const Tensor& x) const { return (*norm)((*convolution)(x)); }

  std::shared_ptr<Convolution> convolution;
  std::shared_ptr<BatchNorm> norm;
};

struct Residual : Layer {
  Residual(std::int64_t in, std::int64_t width, std::int64_t stride, bool bottleneck) {
    const std::int64_t out = bottleneck ? 4 * width : width;
    const auto stage = [&](std::int64_t from, std::int64_t to, std::int64_t size, std::int64_t step) {
      const std::string number = std::to_string(stages.size() + 1);
      stages.push_back({add<Convolution>("conv" + number, from, to, size, step), add<BatchNorm>("bn" + number, to)});
    };
    if (bottleneck) stage(in, width, 1, 1);
    stage(bottleneck ? width : in, width, 3, stride);
    stage(width, out, bottleneck ? 1 : 3, 1);
    if (stride == 1 && in == out) return;
    const auto list = add<List>("downsample");
    downsample = Stage{list->append<Convolution>(in, out, 1, stride), list->append<BatchNorm>(out)};
  }

  Tensor operator()(const Tensor& x) override {
    Tensor y = x;
    for (const Stage& stage : stages) {
      y = stage(y);
      if (&stage != &stages.back()) y.relu_();
    }
    return y.add_(downsample ? (*downsample)(x) : x).relu_();
  }

  std::vector<Stage> stages;
  std::optional<Stage> downsample;
};

/// Takes whatever `as_images` does, in either memory order, and also folded images.
struct ResNet : Network {
  ResNet(bool fifty, std::int64_t channels, std::int64_t classes, bool fused)
      : Network(fused), first(add<Stem>("conv1", channels, 64)), norm(add<BatchNorm>("bn1", 64)) {
    const std::array depths = fifty ? std::array{3, 4, 6, 3} : std::array{2, 2, 2, 2};
    std::int64_t in = 64;
    for (std::size_t group = 0; group < depths.size(); ++group) {
      const std::int64_t width = std::int64_t{64} << group;
      const auto list = add<List>("layer" + std::to_string(group + 1));
      for (int block = 0; block < depths[group]; ++block) {
        blocks.push_back(list->append<Residual>(in, width, block == 0 && group > 0 ? 2 : 1, fifty));
        in = fifty ? 4 * width : width;
      }
    }
    last = add<Linear>("fc", in, classes, 1 / std::sqrt(3.0 * static_cast<double>(in)));
  }

  Tensor operator()(const Tensor& x) override {
    Tensor y = at::max_pool2d((*norm)((*first)(as_images(x))).relu_(), 3, 2, 1);
    for (const auto& block : blocks) y = (*block)(y);
    return (*last)(y.mean({2, 3}));
  }

  [[nodiscard]] Work work(double samples) const override {
    Work total;
    for (const auto& part : modules(false)) {
      const auto* layer = dynamic_cast<const Convolution*>(part.get());
      if (layer == nullptr) continue;
      const auto weights = static_cast<double>(layer->weight.numel());
      const double inputs = samples * static_cast<double>(layer->inputs);
      const double outputs = samples * static_cast<double>(layer->outputs);
      count_product(total, outputs * weights / static_cast<double>(layer->weight.size(0)), weights + inputs + outputs);
    }
    return total;
  }

  std::shared_ptr<Stem> first;
  std::shared_ptr<BatchNorm> norm;
  std::vector<std::shared_ptr<Residual>> blocks;
  std::shared_ptr<Linear> last;

 private:
  /// Whether the label is among the five best classes.
  [[nodiscard]] Tensor count(const Tensor& logits, const Tensor& targets) const override {
    const Tensor best = std::get<1>(logits.topk(std::min<std::int64_t>(5, logits.size(1))));
    return best.eq(targets.reshape({-1, 1})).any(1);
  }

  torch::Scores score_fused(const Tensor& inputs, const Tensor& targets) override {
    return fused::score(*this, inputs, targets);
  }
};

}  // namespace ringside::networks

#pragma once

// Radford et al.'s GPT-2, with the output layer tied to the token embedding.

#include <numbers>
#include <vector>

#include "models/gpt_shape.hpp"
#include "models/torch/network.hpp"

namespace ringside::networks {

struct LayerNorm : Layer {
  explicit LayerNorm(const GptShape& shape)
      : weight(register_parameter("weight", ::torch::ones({shape.width}))),
        bias(register_parameter("bias", ::torch::zeros({shape.width}))),
        epsilon(shape.epsilon) {}

  Tensor operator()(const Tensor& x) override { return at::layer_norm(x, weight.sizes(), weight, bias, epsilon); }

  Tensor weight;
  Tensor bias;
  double epsilon;
};

struct GptBlock : Layer {
  explicit GptBlock(GptShape given)
      : shape(given),
        first_norm(add<LayerNorm>("ln_1", shape)),
        spread(add<Linear>("qkv", shape.width, 3 * shape.width, GptShape::kDeviation)),
        merge(
            add<Linear>("attention_out", shape.width, shape.width, GptShape::kDeviation / std::sqrt(2 * shape.layers))),
        second_norm(add<LayerNorm>("ln_2", shape)),
        up(add<Linear>("mlp_in", shape.width, shape.inner_width, GptShape::kDeviation)),
        down(add<Linear>("mlp_out", shape.inner_width, shape.width,
                         GptShape::kDeviation / std::sqrt(2 * shape.layers))) {}

  /// Each position sees itself and those before it. Takes [samples, length, 3 * width]: queries, keys, then values.
  [[nodiscard]] Tensor attend(const Tensor& x) const {
    const std::vector<Tensor> parts = x.view({x.size(0), x.size(1), 3, shape.heads, -1}).unbind(2);
    const Tensor query = parts[0].transpose(1, 2);
    const Tensor key = parts[1].transpose(1, 2);
    const Tensor value = parts[2].transpose(1, 2);
    const double dropout = is_training() ? shape.attention_dropout : 0;
    return at::scaled_dot_product_attention(query, key, value, {}, dropout, true).transpose(1, 2).flatten(2);
  }

  /// LibTorch's one kernel rounds otherwise than the published formula, which moves a logit by up to 1e-4. An
  /// evaluation in float32 takes the formula, so that its scores are those of Transformers.
  [[nodiscard]] Tensor gelu(const Tensor& x) const {
    if (is_training() || x.requires_grad() || x.scalar_type() != at::kFloat) return at::gelu(x, "tanh");
    return x.pow(3).mul_(0.044715).add_(x).mul_(std::sqrt(2 / std::numbers::pi)).tanh_().add_(1).mul_(x).mul_(0.5);
  }

  [[nodiscard]] Tensor drop_out(const Tensor& branch) const {
    return at::dropout(branch, shape.residual_dropout, is_training());
  }

  Tensor operator()(const Tensor& x) override {
    const Tensor y = x + drop_out((*merge)(attend((*spread)((*first_norm)(x)))));
    return y + drop_out((*down)(gelu((*up)((*second_norm)(y)))));
  }

  GptShape shape;
  std::shared_ptr<LayerNorm> first_norm;
  std::shared_ptr<Linear> spread;
  std::shared_ptr<Linear> merge;
  std::shared_ptr<LayerNorm> second_norm;
  std::shared_ptr<Linear> up;
  std::shared_ptr<Linear> down;
};

struct Gpt : Network {
  Gpt(GptShape given, bool fused)
      : Network(fused),
        shape(given),
        tokens(register_parameter("token_embedding",
                                  ::torch::randn({shape.vocabulary, shape.width}) * GptShape::kDeviation)),
        positions(register_parameter("position_embedding",
                                     ::torch::randn({shape.context, shape.width}) * GptShape::kDeviation)),
        latest_length_(shape.context) {
    const auto list = add<List>("blocks");
    for (std::int64_t layer = 0; layer < shape.layers; ++layer) blocks.push_back(list->append<GptBlock>(shape));
    norm = add<LayerNorm>("ln_f", shape);
  }

  /// The start of the residual stream.
  Tensor embed(const Tensor& x) {
    if (x.dim() != 2 || x.size(1) > shape.context)
      throw InputError(c10::str("this GPT takes rows of up to ", shape.context, " tokens, not a batch of ", x.sizes()));
    latest_length_ = x.size(1);
    return at::dropout(at::embedding(tokens, x) + positions.slice(0, 0, x.size(1)), shape.embedding_dropout,
                       is_training());
  }

  Tensor operator()(const Tensor& x) override {
    Tensor y = embed(x);
    for (const auto& block : blocks) y = (*block)(y);
    return at::linear((*norm)(y), tokens);
  }

  [[nodiscard]] Work work(double samples) const override {
    const auto length = static_cast<double>(latest_length_);
    const double rows = samples * length;
    const auto width = static_cast<double>(shape.width);
    const auto inner = static_cast<double>(shape.inner_width);
    Work total;
    const auto linear = [&](double in, double out) {
      count_product(total, rows * in * out, in * out + rows * (in + out));
    };
    for (std::int64_t layer = 0; layer < shape.layers; ++layer) {
      for (const double out : {3 * width, width, inner, inner}) linear(width, out);
      count_product(total, 2 * rows * length * width,
                    rows * (4 * width + 2 * length * static_cast<double>(shape.heads)));
    }
    linear(width, static_cast<double>(shape.vocabulary));
    return total;
  }

  GptShape shape;
  Tensor tokens;
  Tensor positions;
  std::vector<std::shared_ptr<GptBlock>> blocks;
  std::shared_ptr<LayerNorm> norm;

 private:
  /// The targets that count.
  [[nodiscard]] Tensor count(const Tensor& /*logits*/, const Tensor& targets) const override {
    return targets.ne(kIgnoredTarget).sum(1);
  }

  torch::Scores score_fused(const Tensor& inputs, const Tensor& targets) override {
    return fused::score(*this, inputs, targets);
  }

  std::int64_t latest_length_;
};

}  // namespace ringside::networks

#pragma once

#include <cstdint>

namespace ringside::networks {

struct GptShape {
  static constexpr double kDeviation = 0.02;
  static constexpr double kUsualEpsilon = 1e-5;

  std::int64_t vocabulary = 0;
  std::int64_t context = 0;
  std::int64_t layers = 0;
  std::int64_t heads = 0;
  std::int64_t width = 0;
  /// Of the layer between a block's last two products.
  std::int64_t inner_width = 4 * width;
  double epsilon = kUsualEpsilon;
  /// After the embeddings, on attention's probabilities, and on each branch before it joins the residual stream.
  double embedding_dropout = 0;
  double attention_dropout = 0;
  double residual_dropout = 0;
};

}  // namespace ringside::networks

#include "tests/models/fused/operands.hpp"

namespace ringside::test {
namespace {

using FusedLayerNorm = Seeded;

struct LayerNormCase {
  bool adds = true;
  /// Which of the results get a gradient.
  bool sum = true;
  bool y = true;
  Layout layout = Layout::kDense;
};

/// Each row has its own mean and deviation.
Tensor residuals(std::int64_t rows, std::int64_t width) {
  return at::randn({rows, width}) * (at::rand({rows, 1}) + 0.5) + at::randn({rows, 1});
}

void compare_layer_norm(const Tensor& values, const LayerNormCase& test) {
  SCOPED_TRACE(c10::str(values.sizes(), " adds ", test.adds, " uses ", test.sum, test.y, " layout ",
                        static_cast<int>(test.layout)));
  const Operand residual(values, at::kFloat, test.layout);
  const Operand branch(at::randn(values.sizes()), at::kBFloat16, test.layout);
  const Operand weight(at::randn({values.size(1)}), at::kFloat, test.layout);
  const Operand bias(at::randn({values.size(1)}), at::kFloat, test.layout);

  const fused::Normalised found = fused::add_layer_norm(
      residual.fused, test.adds ? std::optional(branch.fused) : std::nullopt, weight.fused, bias.fused);
  const Tensor sum = test.adds ? residual.exact + branch.exact : residual.exact;
  const Tensor y = at::layer_norm(sum, {values.size(1)}, weight.exact, bias.exact);
  EXPECT_EQ(found.sum.scalar_type(), at::kFloat);
  EXPECT_TRUE(is_rounded(found.sum, sum));
  EXPECT_TRUE(is_rounded(found.y, y));

  std::vector<Tensor> outputs;
  std::vector<Tensor> gradients;
  Tensor loss = at::zeros({}, at::kDouble);
  const auto use = [&](const Tensor& output, const Tensor& exact) {
    outputs.push_back(output);
    gradients.push_back(arranged(at::randn(values.sizes()).to(output.scalar_type()), test.layout));
    loss = loss + (exact * in_fp64(gradients.back())).sum();
  };
  if (test.sum) use(found.sum, sum);
  if (test.y) use(found.y, y);
  ::torch::autograd::backward(outputs, gradients);
  loss.backward();
  for (const Operand* operand : {&residual, &branch, &weight, &bias}) {
    ASSERT_EQ(operand->fused.grad().defined(), operand->exact.grad().defined());
    if (!operand->exact.grad().defined()) continue;
    EXPECT_TRUE(is_rounded(operand->fused.grad(), operand->exact.grad()));
  }
}

TEST_F(FusedLayerNorm, MatchesWithEveryOptionalPart) {
  for (const bool adds : {false, true}) {
    compare_layer_norm(residuals(11, 264), {.adds = adds});
    compare_layer_norm(residuals(11, 264), {.adds = adds, .sum = false});
    compare_layer_norm(residuals(11, 264), {.adds = adds, .y = false});
  }
}

TEST_F(FusedLayerNorm, MatchesAtEveryWidth) {
  for (const int width : {8, 128, 256, 768, 1024, 1280, 1600, 2048})
    compare_layer_norm(residuals(dice.between(1, 20), width), {});
  for (int packs = 0; packs < 8; ++packs)
    compare_layer_norm(residuals(dice.between(1, 20), 256 * packs + 8 * dice.between(1, 31)), {});
}

TEST_F(FusedLayerNorm, MatchesWhenWarpsTakeSeveralRows) { compare_layer_norm(residuals(2203, 40), {}); }

TEST_F(FusedLayerNorm, MatchesWhereEpsilonCounts) { compare_layer_norm(residuals(5, 128) / 300, {.adds = false}); }

TEST_F(FusedLayerNorm, TakesAnyLayout) {
  for (const Layout layout : kLayouts) compare_layer_norm(residuals(5, 24), {.layout = layout});
}

TEST_F(FusedLayerNorm, PassesNan) {
  const Tensor x = residuals(5, 24);
  x[3][7] = NAN;
  compare_layer_norm(x, {});
}

TEST_F(FusedLayerNorm, NamesWhatItCannotTake) {
  const auto refusal = [](std::int64_t width, const std::optional<Tensor>& branch = {}) {
    const Tensor ones = arranged(at::ones({width}));
    return error_of<InputError>([&] { fused::add_layer_norm(arranged(at::ones({2, width})), branch, ones, ones); });
  };
  EXPECT_THAT(refusal(2056), HasSubstr("layer norm takes up to 2048 columns, not 2056"));
  EXPECT_THAT(refusal(100), HasSubstr("a multiple of 8 columns, not 100"));
  EXPECT_THAT(refusal(8, arranged(at::ones({2, 8}))), HasSubstr("branch as BFloat16 [2, 8]"));
}

}  // namespace
}  // namespace ringside::test

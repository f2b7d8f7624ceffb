#include "tests/models/fused/operands.hpp"

namespace ringside::test {
namespace {

using fused::Activation;
using FusedBatchNorm = Seeded;

struct BatchNormCase {
  bool adds = true;
  bool relu = true;
  /// Which of the twins get a gradient.
  bool first = true;
  bool second = true;
  Layout layout = Layout::kDense;
  bool frozen = false;
};

/// Each channel has its own mean and deviation.
Tensor activations(const Sizes& sizes) {
  const Sizes channels{1, sizes[1], 1, 1};
  return at::randn(sizes) * (at::rand(channels) + 0.5) + at::randn(channels);
}

void compare_batch_norm(const Tensor& values, const BatchNormCase& test) {
  SCOPED_TRACE(c10::str(values.sizes(), " adds ", test.adds, " relu ", test.relu, " twins ", test.first, test.second,
                        " layout ", static_cast<int>(test.layout)));
  const std::int64_t channels = values.size(1);
  const Operand x(values, at::kBFloat16, test.layout);
  const Operand shortcut(at::randn(values.sizes()), at::kBFloat16, test.layout);
  const Operand weight(at::randn({channels}), at::kFloat, test.layout);
  const Operand bias(at::randn({channels}), at::kFloat, test.layout);
  const Tensor mean = at::randn({channels}).to(at::kDouble);
  const Tensor variance = (at::rand({channels}) + 0.5).to(at::kDouble);
  const fused::BatchNormState state{weight.fused, bias.fused, arranged(mean.to(at::kFloat), Layout::kMisaligned),
                                    arranged(variance.to(at::kFloat), Layout::kMisaligned), !test.frozen};

  const fused::Twins y = fused::batch_norm(x.fused, state, test.adds ? std::optional(shortcut.fused) : std::nullopt,
                                           test.relu ? Activation::kRelu : Activation::kNone);
  const bool learns = values.numel() > channels && !test.frozen;
  Tensor exact = at::batch_norm(x.exact, weight.exact, bias.exact, mean, variance, learns, 0.1, 1e-5, false);
  if (test.adds) exact = exact + shortcut.exact;
  EXPECT_EQ(y.first.scalar_type(), at::kBFloat16);
  EXPECT_TRUE(is_rounded(y.first, test.relu ? exact.relu() : exact));
  EXPECT_TRUE(is_rounded(y.second, test.relu ? exact.relu() : exact));
  EXPECT_TRUE(is_rounded(state.running_mean, mean));
  EXPECT_TRUE(is_rounded(state.running_variance, variance));

  // A value within rounding of 0 may fall on either side, so both sides let the same elements through.
  if (test.relu) exact = exact.masked_fill(in_fp64(y.first) <= 0, 0);
  std::vector<Tensor> outputs;
  std::vector<Tensor> gradients;
  Tensor total = at::zeros_like(exact);
  for (const auto& [used, twin] : {std::pair(test.first, y.first), std::pair(test.second, y.second)}) {
    if (!used) continue;
    outputs.push_back(twin);
    gradients.push_back(arranged(multiples(values.sizes(), 1.0 / 32, 64).to(at::kBFloat16), test.layout));
    total += in_fp64(gradients.back());
  }
  ::torch::autograd::backward(outputs, gradients);
  exact.backward(total);
  EXPECT_TRUE(is_rounded(x.fused.grad(), x.exact.grad()));
  EXPECT_TRUE(is_rounded(weight.fused.grad(), weight.exact.grad()));
  EXPECT_TRUE(is_rounded(bias.fused.grad(), bias.exact.grad()));
  if (test.adds) {
    EXPECT_TRUE(is_rounded(shortcut.fused.grad(), shortcut.exact.grad()));
  }
}

TEST_F(FusedBatchNorm, MatchesWithEveryOptionalPart) {
  for (const bool adds : {false, true}) {
    for (const bool relu : {false, true}) {
      compare_batch_norm(activations({3, 24, 5, 7}), {.adds = adds, .relu = relu});
      compare_batch_norm(activations({3, 24, 5, 7}), {.adds = adds, .relu = relu, .first = false});
      compare_batch_norm(activations({3, 24, 5, 7}), {.adds = adds, .relu = relu, .second = false});
    }
  }
}

TEST_F(FusedBatchNorm, MatchesAtEveryWidth) {
  for (const int channels : {8, 16, 40, 64, 96, 160, 256, 640, 2048, 2560, 4096, 4232})
    compare_batch_norm(activations({dice.between(2, 3), channels, dice.between(2, 5), dice.between(2, 5)}), {});
}

TEST_F(FusedBatchNorm, MatchesWhenThreadsTakeSeveralRows) {
  compare_batch_norm(activations({3, 2048, 13, 15}), {});
  compare_batch_norm(activations({2, 8, 263, 259}), {.adds = false, .second = false});
}

TEST_F(FusedBatchNorm, TakesAnyLayout) {
  for (const Layout layout : kLayouts) compare_batch_norm(activations({2, 16, 3, 5}), {.layout = layout});
}

TEST_F(FusedBatchNorm, NormalisesOnePixelByTheRunningStatistics) {
  compare_batch_norm(activations({1, 64, 1, 1}), {});
  compare_batch_norm(activations({1, 64, 1, 1}), {.adds = false, .relu = false});
}

TEST_F(FusedBatchNorm, UsesAndKeepsTheRunningStatisticsOfAFrozenLayer) {
  compare_batch_norm(activations({3, 264, 5, 7}), {.frozen = true});
  compare_batch_norm(activations({3, 24, 5, 7}), {.adds = false, .relu = false, .second = false, .frozen = true});
}

TEST_F(FusedBatchNorm, KeepsTheVarianceOfValuesFarFromZero) {
  const Tensor x = (multiples({5, 8, 31, 33}, 4, 1) + 1000).to(at::kBFloat16);
  const fused::BatchNormState state{arranged(at::ones({8})), arranged(at::zeros({8})), arranged(at::zeros({8})),
                                    arranged(at::zeros({8}))};
  fused::batch_norm(arranged(x), state, {}, Activation::kNone);
  EXPECT_TRUE(is_rounded(state.running_variance, 0.1 * in_fp64(x).transpose(0, 1).flatten(1).var(1)));
}

TEST_F(FusedBatchNorm, SpreadsNanOverItsChannelAlone) {
  for (const float poison : {NAN, INFINITY}) {
    const Tensor x = activations({2, 16, 3, 3});
    x[1][5][2][0] = poison;
    const fused::BatchNormState state{arranged(at::ones({16})), arranged(at::zeros({16})), arranged(at::zeros({16})),
                                      arranged(at::ones({16}))};
    const Operand input(x, at::kBFloat16);
    const Tensor y = fused::batch_norm(input.fused, state, {}, Activation::kRelu).first;
    y.sum().backward();
    const Tensor spoilt = at::arange(16) == 5;
    EXPECT_TRUE(y.isnan().cpu().equal(spoilt.view({1, 16, 1, 1}).expand_as(x)));
    EXPECT_TRUE(input.fused.grad().isnan().equal(y.isnan()));
    EXPECT_TRUE(state.running_variance.isnan().cpu().equal(spoilt));
  }
}

TEST_F(FusedBatchNorm, NamesWhatItCannotTake) {
  const auto refusal = [](const Tensor& x, std::int64_t width, const std::optional<Tensor>& shortcut = {}) {
    const auto ones = [&] { return arranged(at::ones({width})); };
    return error_of<InputError>([&] {
      fused::batch_norm(arranged(x), {ones(), ones(), ones(), ones()}, shortcut, Activation::kRelu);
    });
  };
  const Tensor x = at::ones({2, 8, 3, 3}, at::kBFloat16);
  EXPECT_THAT(refusal(x.to(at::kFloat), 8), HasSubstr("input as BFloat16 with 4 dimensions, not as Float"));
  EXPECT_THAT(refusal(x, 16), HasSubstr("weight as Float [8]"));
  EXPECT_THAT(refusal(x, 8, arranged(x.slice(0, 1))), HasSubstr("shortcut as BFloat16 [2, 8, 3, 3]"));
  EXPECT_THAT(refusal(x.slice(1, 2), 6), HasSubstr("batch norm needs a multiple of 8 columns, not 6"));
  EXPECT_THAT(refusal(x.slice(0, 2), 8), HasSubstr("no rows"));
}

}  // namespace
}  // namespace ringside::test

#include "tests/models/fused/operands.hpp"

namespace ringside::test {
namespace {

using FusedHead = Seeded;

/// The logits are exact in bf16, so the losses are checked to fp32's rounding.
void compare_head(const Tensor& targets, std::int64_t classes, double step = 0.25, Layout layout = Layout::kDense,
                  double smoothing = 0) {
  SCOPED_TRACE(c10::str(targets.size(0), " rows of ", classes, " layout ", static_cast<int>(layout)));
  const Operand x(multiples({targets.size(0), 13}, 1, 2), at::kBFloat16, layout);
  const Operand weight(multiples({classes, 13}, step, 3), at::kFloat, layout);
  const Tensor losses = fused::head_losses(x.fused, weight.fused, arranged(targets, layout), smoothing);
  const Tensor exact =
      at::cross_entropy_loss(at::linear(x.exact, weight.exact), targets, {}, at::Reduction::None, -100, smoothing);
  EXPECT_EQ(losses.scalar_type(), at::kFloat);
  EXPECT_TRUE(is_rounded(losses, exact));

  const Tensor gradient = at::randn(targets.sizes());
  losses.backward(arranged(gradient, layout));
  exact.backward(in_fp64(gradient));
  EXPECT_LT(relative_error(x.fused.grad(), x.exact.grad()), kProductError);
  EXPECT_LT(relative_error(weight.fused.grad(), weight.exact.grad()), kProductError);
}

TEST_F(FusedHead, MatchesForAnyVocabulary) {
  for (const int classes : {2, 7, 127, 128, 129, 256, 1001, 8192, 8193, 50'257}) {
    const Tensor targets = at::randint(classes, {dice.between(8, 12)}, at::kLong);
    targets[0] = 0;
    targets[1] = classes - 1;
    compare_head(targets, classes);
  }
}

TEST_F(FusedHead, MatchesForLogitsWhoseExponentialsOverflow) {
  compare_head(at::randint(9001, {9}, at::kLong), 9001, 16);
}

TEST_F(FusedHead, TakesAnyLayout) {
  for (const Layout layout : kLayouts) compare_head(at::randint(37, {9}, at::kLong), 37, 0.25, layout);
}

TEST_F(FusedHead, IgnoresTheTargetThatLibTorchIgnores) {
  compare_head(at::tensor({-100, 3, 36, -100, 0, 17, 5, -100}, at::kLong), 37);
}

TEST_F(FusedHead, SmoothsLabelsAsLibTorchDoes) {
  for (const int classes : {37, 9001})
    compare_head(at::tensor({-100, 3, 36, -100, 0, 17, 5, 1}, at::kLong), classes, 0.25, Layout::kDense, 0.25);
}

TEST_F(FusedHead, GivesNanForANanOrATargetThatIsNoClass) {
  // The first rows are sound. 37 lies in the padding, and 2^32 + 3 would be a class if it were cut to 32 bits.
  const Tensor targets = at::tensor(Sizes{3, 36, 37, 128, -1, (std::int64_t{1} << 32) + 3, INT64_MIN, 3});
  const Tensor values = at::randn({8, 16});
  values[7][2] = NAN;
  const Operand x(values, at::kBFloat16);
  const Tensor losses = fused::head_losses(x.fused, arranged(at::randn({37, 16})), arranged(targets));
  losses.sum().backward();
  const Tensor spoilt = at::arange(8) >= 2;
  EXPECT_TRUE(losses.isnan().cpu().equal(spoilt));
  EXPECT_TRUE(x.fused.grad().isnan().any(1).cpu().equal(spoilt));
}

TEST_F(FusedHead, NamesWhatItCannotTake) {
  const auto refusal = [](std::int64_t classes, const Tensor& targets) {
    return error_of<InputError>([&] {
      fused::head_losses(arranged(at::ones({2, 8}, at::kBFloat16)), arranged(at::ones({classes, 8})),
                         arranged(targets));
    });
  };
  EXPECT_THAT(refusal(5, at::ones({2}, at::kInt)), HasSubstr("targets as Long [2]"));
  EXPECT_THAT(refusal(5, at::ones({3}, at::kLong)), HasSubstr("not as Long [3]"));
  EXPECT_THAT(refusal(0, at::ones({2}, at::kLong)), HasSubstr("no classes"));
}

}  // namespace
}  // namespace ringside::test

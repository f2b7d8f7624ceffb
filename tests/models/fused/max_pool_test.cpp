#include "tests/models/fused/operands.hpp"

namespace ringside::test {
namespace {

using FusedPool = Seeded;

void compare_pool(const Tensor& values, Layout layout = Layout::kDense) {
  SCOPED_TRACE(c10::str(values.sizes(), " layout ", static_cast<int>(layout)));
  const Operand x(values, at::kBFloat16, layout);
  const Tensor y = fused::max_pool(x.fused);
  const Tensor exact = at::max_pool2d(x.exact, 3, 2, 1);
  ASSERT_TRUE(is_rounded(y, exact));
  const Tensor gradient = multiples(y.sizes(), 1.0 / 16, 32).to(at::kBFloat16);
  y.backward(arranged(gradient, layout));
  exact.backward(in_fp64(gradient));
  EXPECT_TRUE(in_fp64(x.fused.grad()).equal(x.exact.grad()));
}

TEST_F(FusedPool, MatchesOnOddAndEvenSizes) {
  for (int height = 1; height <= 5; ++height) {
    for (int width = 1; width <= 5; ++width)
      compare_pool(at::randn({dice.between(1, 3), 8 * dice.between(1, 5), height, width}));
  }
  compare_pool(at::randn({2, 72, 11, 37}));
}

TEST_F(FusedPool, BreaksTiesAsLibTorchDoes) { compare_pool(multiples({2, 16, 9, 8}, 1, 1)); }

TEST_F(FusedPool, TakesAnyLayout) {
  for (const Layout layout : kLayouts) compare_pool(at::randn({2, 16, 5, 6}), layout);
  const Tensor planar = at::randn({2, 16, 5, 6}).to(at::kBFloat16);
  EXPECT_TRUE(is_rounded(fused::max_pool(planar.to(fused_device())), at::max_pool2d(in_fp64(planar), 3, 2, 1)));
}

TEST_F(FusedPool, PassesNanAndInfinities) {
  const Tensor x = at::randn({2, 8, 7, 7});
  x.masked_fill_(at::rand_like(x) < 0.05, NAN);
  x.masked_fill_(at::rand_like(x) < 0.05, INFINITY);
  x.select(1, 3).fill_(-INFINITY);
  compare_pool(x);
}

TEST_F(FusedPool, TakesMoreImagesThanAGridHolds) { compare_pool(at::randn({65'538, 8, 1, 3})); }

TEST_F(FusedPool, NamesWhatItCannotTake) {
  const auto refusal = [](const Sizes& sizes) {
    return error_of<InputError>([&] { fused::max_pool(arranged(at::ones(sizes, at::kBFloat16))); });
  };
  EXPECT_THAT(refusal({1, 12, 3, 3}), HasSubstr("pooling needs a multiple of 8 channels, not 12"));
  EXPECT_THAT(refusal({1, 8, 65'536, 1}), HasSubstr("up to 65535 rows of pixels, not 65536"));
  EXPECT_THAT(refusal({0, 8, 3, 3}), HasSubstr("no images"));
  EXPECT_THAT(refusal({8, 3, 3}), HasSubstr("4 dimensions"));
}

}  // namespace
}  // namespace ringside::test

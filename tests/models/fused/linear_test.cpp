#include "tests/models/fused/operands.hpp"

namespace ringside::test {
namespace {

using FusedLinear = Seeded;

/// The forward products are exact in bf16, so the bias and GELU are checked to the last rounding.
void compare_linear(std::int64_t rows, std::int64_t in, std::int64_t out, bool gelu, Layout layout = Layout::kDense) {
  SCOPED_TRACE(c10::str(rows, " x ", in, " to ", out, " gelu ", gelu, " layout ", static_cast<int>(layout)));
  const Operand x(multiples({rows, in}, 1, 2), at::kBFloat16, layout);
  const Operand weight(multiples({out, in}, 1.0 / 8, 3), at::kFloat, layout);
  const Operand bias(gelu ? at::randn({out}) : multiples({out}, 1.0 / 8, 16), at::kFloat, layout);
  const Tensor y = (gelu ? fused::linear_gelu : fused::linear)(x.fused, weight.fused, bias.fused);
  Tensor exact = at::linear(x.exact, weight.exact, bias.exact);
  if (gelu) exact = at::gelu(exact, "tanh");
  EXPECT_TRUE(is_rounded(y, exact));

  const Tensor gradient = at::randn({rows, out}).to(at::kBFloat16);
  y.backward(arranged(gradient, layout));
  exact.backward(in_fp64(gradient));
  EXPECT_TRUE(is_rounded(bias.fused.grad(), bias.exact.grad()));
  EXPECT_LT(relative_error(x.fused.grad(), x.exact.grad()), kProductError);
  // Without GELU, nothing on the way to the weight's gradient is rounded to bf16.
  EXPECT_LT(relative_error(weight.fused.grad(), weight.exact.grad()), gelu ? kProductError : 1e-5);
}

TEST_F(FusedLinear, MatchesAtEveryWidth) {
  for (const bool gelu : {false, true}) {
    for (const int out : {8, 24, 128, 384, 2304, 3072, 4800, 6400})
      compare_linear(dice.between(2, 40), dice.between(5, 30), out, gelu);
    compare_linear(1, 24, 40, gelu);
  }
}

TEST_F(FusedLinear, MatchesWhenThreadsTakeSeveralRows) {
  for (const bool gelu : {false, true}) compare_linear(397, 5, 3072, gelu);
}

TEST_F(FusedLinear, TakesAnyLayout) {
  for (const Layout layout : kLayouts) {
    for (const bool gelu : {false, true}) compare_linear(7, 16, 24, gelu, layout);
  }
}

TEST_F(FusedLinear, HasAGeluThatSaturatesAndPassesNan) {
  const Operand bias(at::tensor({-1e4F, -90.0F, -11.0F, 0.0F, 11.0F, 90.0F, 1e4F, NAN}), at::kFloat);
  const Tensor y =
      fused::linear_gelu(arranged(at::zeros({1, 8}, at::kBFloat16)), arranged(at::zeros({8, 8})), bias.fused);
  const Tensor exact = at::gelu(bias.exact, "tanh").unsqueeze(0);
  y.sum().backward();
  exact.sum().backward();
  EXPECT_TRUE(is_rounded(y, exact));
  EXPECT_TRUE(is_rounded(bias.fused.grad(), bias.exact.grad()));
}

TEST_F(FusedLinear, NamesWhatItCannotTake) {
  const auto refusal = [](const Sizes& weight, std::int64_t bias) {
    return error_of<InputError>([&] {
      fused::linear(arranged(at::ones({2, 8}, at::kBFloat16)), arranged(at::ones(weight)), arranged(at::ones({bias})));
    });
  };
  EXPECT_THAT(refusal({10, 8}, 10), HasSubstr("a multiple of 8 outputs, not 10"));
  EXPECT_THAT(refusal({16, 8}, 8), HasSubstr("weight as Float [8, 8]"));
}

}  // namespace
}  // namespace ringside::test

// A batch of copies gives each copy the result and the gradient that it has alone. On a GPU there are enough copies for
// offsets to pass 2^31. The emulator would take minutes over that, and is given three.

#include <functional>

#include "tests/models/fused/operands.hpp"

namespace ringside::test {
namespace {

class FusedRepeated : public Seeded {
 protected:
  /// The layer's largest array has `elements` for each copy of `x`.
  static void compare(const Tensor& x, std::int64_t elements, const std::function<Tensor(const Tensor&)>& layer) {
    const Tensor alone = arranged(x).requires_grad_();
    const Tensor y = layer(alone);
    const Tensor gradient = arranged(at::randn(y.sizes()).to(y.scalar_type()));
    y.backward(gradient);
    const std::size_t copies = fused_device().is_cuda() ? (std::int64_t{1} << 31) / elements + 2 : 3;
    try {
      const Tensor many = at::cat(std::vector(copies, alone.detach())).requires_grad_();
      const Tensor all = layer(many);
      all.backward(at::cat(std::vector(copies, gradient)));
      EXPECT_LT(relative_error(all.slice(0, -y.size(0)), y), kProductError);
      EXPECT_LT(relative_error(many.grad().slice(0, -x.size(0)), alone.grad()), kProductError);
    } catch (const c10::OutOfMemoryError&) {
      GTEST_SKIP() << "this GPU has too little memory";
    }
  }

  static Tensor random(at::IntArrayRef sizes) { return arranged(at::randn(sizes)); }

  const Tensor images = at::randn({1, 64, 31, 33}).to(at::kBFloat16);
};

TEST_F(FusedRepeated, BatchNorm) {
  const fused::BatchNormState state{random({64}), random({64}), random({64}), random({64})};
  // A ReLU's threshold would move with the rounding of the longer sums, so this one lets everything through.
  state.bias.fill_(30);
  compare(images, images.numel(),
          [&](const Tensor& x) { return fused::batch_norm(x, state, {}, fused::Activation::kRelu).first; });
}

TEST_F(FusedRepeated, Pool) { compare(images, images.numel(), fused::max_pool); }

TEST_F(FusedRepeated, LayerNorm) {
  const Tensor weight = random({768});
  compare(at::randn({85, 768}), 85 * 768,
          [&](const Tensor& x) { return fused::add_layer_norm(x, {}, weight, weight).y; });
}

TEST_F(FusedRepeated, Linear) {
  const Tensor weight = random({3072, 8});
  const Tensor bias = random({3072});
  compare(at::randn({21, 8}).to(at::kBFloat16), 21 * 3072,
          [&](const Tensor& x) { return fused::linear_gelu(x, weight, bias); });
}

TEST_F(FusedRepeated, Head) {
  const Tensor weight = arranged(multiples({20'000, 8}, 0.25, 3));
  const Tensor targets = arranged(at::randint(20'000, {7}, at::kLong));
  compare(multiples({7, 8}, 1, 2).to(at::kBFloat16), 7 * 20'000,
          [&](const Tensor& x) { return fused::head_losses(x, weight, targets.repeat({x.size(0) / 7})); });
}

}  // namespace
}  // namespace ringside::test

#include "models/torch/fused/operands.hpp"

namespace ringside::fused {
namespace {

kernels::Images images_of(const Tensor& x) {
  return {.count = x.size(0), .height = x.size(2), .width = x.size(3), .channels = x.size(1)};
}

struct MaxPoolFunction : ::torch::autograd::Function<MaxPoolFunction> {
  static Tensor forward(AutogradContext* context, const Tensor& input) {
    const Tensor x = dense(input, kChannelsLast);
    Tensor y = at::empty({x.size(0), x.size(1), kernels::pooled(x.size(2)), kernels::pooled(x.size(3))}, x.options(),
                         kChannelsLast);
    const Tensor winners = empty_beside(x, {y.numel()}, at::kByte);
    kernels::max_pool(images_of(x), bf16s(x), bf16s(y), bytes(winners), stream_of(x));
    context->save_for_backward({winners});
    context->saved_data["sizes"] = x.sizes().vec();
    return y;
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensor winners = context->get_saved_variables()[0];
    const Tensor dy = dense(gradients[0], kChannelsLast);
    const Tensor dx = at::empty(context->saved_data["sizes"].toIntVector(), dy.options(), kChannelsLast);
    kernels::max_pool_gradient(images_of(dx), bf16s(dy), bytes(winners), bf16s(dx), stream_of(dx));
    return {dx};
  }
};

}  // namespace

Tensor max_pool(const Tensor& x) {
  const Operands operands("pooling", x, at::kBFloat16, 4);
  return MaxPoolFunction::apply(x);
}

}  // namespace ringside::fused

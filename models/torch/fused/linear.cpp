#include <ATen/ops/addmm.h>
#include <ATen/ops/mm.h>

#include "models/torch/fused/operands.hpp"

namespace ringside::fused {
namespace {

/// The products are in bf16, and the weight's gradient is written straight as fp32. With GELU, the bias is added by
/// the activation's kernel, whose backward pass also sums the bias's gradient.
struct LinearFunction : ::torch::autograd::Function<LinearFunction> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight, const Tensor& bias,
                        bool gelu) {
    const Tensor narrow = weight.to(at::kBFloat16);
    if (!gelu) {
      context->save_for_backward({x, narrow, Tensor(), Tensor()});
      return at::addmm(bias.to(at::kBFloat16), x, narrow.t());
    }
    const Tensor shift = dense(bias);
    const Tensor product = at::mm(x, narrow.t());
    Tensor y = at::empty_like(product);
    kernels::bias_gelu(matrix_of(y), bf16s(product), floats(shift), bf16s(y), stream_of(x));
    context->save_for_backward({x, narrow, product, shift});
    return y;
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = context->get_saved_variables();
    const Tensor& x = saved[0];
    const Tensor& narrow = saved[1];
    const Tensor& product = saved[2];
    const Tensor dy = dense(gradients[0]);
    const Tensor dproduct = product.defined() ? at::empty_like(dy) : dy;
    const Tensor dbias = empty_beside(dy, {dy.size(1)});
    const Tensor scratch = scratch_for(dy);
    if (product.defined()) {
      kernels::bias_gelu_gradient({.shape = matrix_of(dy),
                                   .dy = bf16s(dy),
                                   .x = bf16s(product),
                                   .bias = floats(saved[3]),
                                   .dx = bf16s(dproduct),
                                   .dbias = floats(dbias),
                                   .scratch = floats(scratch)},
                                  stream_of(dy));
    } else {
      kernels::column_sums(matrix_of(dy), bf16s(dy), floats(dbias), floats(scratch), stream_of(dy));
    }
    const bool is_frozen = !context->needs_input_grad(1);
    return {at::mm(dproduct, narrow), is_frozen ? Tensor() : at::mm(dproduct.t(), x, at::kFloat), dbias, {}};
  }
};

void check_linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Operands operands("linear layer", x, at::kBFloat16, 2);
  const std::int64_t outputs = bias.numel();
  operands.require("bias", bias, at::kFloat, {outputs});
  operands.require("weight", weight, at::kFloat, {outputs, x.size(1)});
  // Without GELU, no kernel would say this until the backward pass.
  if (outputs % kernels::kPack != 0)
    throw InputError(
        c10::str("the fused linear layer needs a multiple of ", kernels::kPack, " outputs, not ", outputs));
}

}  // namespace

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  check_linear(x, weight, bias);
  return LinearFunction::apply(x, weight, bias, false);
}

Tensor linear_gelu(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  check_linear(x, weight, bias);
  return LinearFunction::apply(x, weight, bias, true);
}

}  // namespace ringside::fused

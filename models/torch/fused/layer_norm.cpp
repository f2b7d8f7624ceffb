#include "models/torch/fused/operands.hpp"

namespace ringside::fused {
namespace {

struct AddLayerNormFunction : ::torch::autograd::Function<AddLayerNormFunction> {
  static Tensors forward(AutogradContext* context, const Tensor& residual, const std::optional<Tensor>& branch,
                         const Tensor& weight, const Tensor& bias) {
    const Tensor x = dense(residual);
    const Tensor added = dense(branch.value_or(Tensor()));
    const Tensor scale = dense(weight);
    const Tensor shift = dense(bias);
    const Tensor sum = empty_beside(x, x.sizes());
    const Tensor y = empty_beside(x, x.sizes(), at::kBFloat16);
    const Tensor statistics = empty_beside(x, {x.size(0), 2});
    kernels::add_layer_norm({.shape = matrix_of(x),
                             .residual = floats(x),
                             .branch = bf16s(added),
                             .weight = floats(scale),
                             .bias = floats(shift),
                             .sum = floats(sum),
                             .y = bf16s(y),
                             .statistics = floats(statistics)},
                            stream_of(x));
    context->save_for_backward({sum, scale, statistics});
    context->saved_data["adds"] = added.defined();
    context->set_materialize_grads(false);
    return {sum, y};
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const bool adds = context->saved_data["adds"].toBool();
    const Tensor dsum = dense(gradients[0]);
    const Tensor dy = dense(gradients[1]);
    // If only the sum was used, this was an addition. Autograd narrows the branch's gradient.
    if (!dy.defined()) return {dsum, adds ? dsum : Tensor(), {}, {}};
    const Tensors saved = context->get_saved_variables();
    const Tensor& sum = saved[0];
    const Tensor dresidual = at::empty_like(sum);
    const Tensor dweight = empty_beside(sum, {sum.size(1)});
    const Tensor dbias = empty_beside(sum, {sum.size(1)});
    const Tensor dbranch = adds ? at::empty_like(dy) : Tensor();
    const Tensor scratch = scratch_for(sum);
    kernels::add_layer_norm_gradient({.shape = matrix_of(sum),
                                      .dsum = floats(dsum),
                                      .dy = bf16s(dy),
                                      .sum = floats(sum),
                                      .weight = floats(saved[1]),
                                      .statistics = floats(saved[2]),
                                      .dresidual = floats(dresidual),
                                      .dbranch = bf16s(dbranch),
                                      .dweight = floats(dweight),
                                      .dbias = floats(dbias),
                                      .scratch = floats(scratch)},
                                     stream_of(sum));
    return {dresidual, dbranch, dweight, dbias};
  }
};

}  // namespace

Normalised add_layer_norm(const Tensor& residual, const std::optional<Tensor>& branch, const Tensor& weight,
                          const Tensor& bias) {
  const Operands operands("layer norm", residual, at::kFloat, 2);
  if (branch) operands.require("branch", *branch, at::kBFloat16, residual.sizes());
  operands.require("weight", weight, at::kFloat, {residual.size(1)});
  operands.require("bias", bias, at::kFloat, {residual.size(1)});
  const Tensors both = AddLayerNormFunction::apply(residual, branch, weight, bias);
  return {both[0], both[1]};
}

}  // namespace ringside::fused

#include <utility>

#include "models/torch/fused/operands.hpp"

namespace ringside::fused {
namespace {

kernels::Matrix pixels_of(const Tensor& images) {
  return {images.size(0) * images.size(2) * images.size(3), images.size(1)};
}

struct BatchNormFunction : ::torch::autograd::Function<BatchNormFunction> {
  static Tensors forward(AutogradContext* context, const Tensor& input, const std::optional<Tensor>& shortcut,
                         const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                         const Tensor& running_variance, Activation activation, bool frozen) {
    const Tensor x = dense(input, kChannelsLast);
    const Tensor added = dense(shortcut.value_or(Tensor()), kChannelsLast);
    const Tensor scale = dense(weight);
    const Tensor shift = dense(bias);
    const Tensor y = at::empty_like(x);
    const Tensor statistics = empty_beside(x, {4, x.size(1)});
    const Tensor mask = activation == Activation::kRelu ? empty_beside(x, {x.numel() / 8}, at::kByte) : Tensor();
    const Tensor scratch = scratch_for(x);
    kernels::batch_norm({.shape = pixels_of(x),
                         .x = bf16s(x),
                         .shortcut = bf16s(added),
                         .weight = floats(scale),
                         .bias = floats(shift),
                         .running_mean = floats(running_mean),
                         .running_variance = floats(running_variance),
                         .y = bf16s(y),
                         .mask = bytes(mask),
                         .statistics = floats(statistics),
                         .scratch = floats(scratch),
                         .frozen = frozen},
                        stream_of(x));
    context->save_for_backward({x, mask, statistics});
    context->saved_data["adds"] = added.defined();
    context->saved_data["frozen"] = frozen;
    context->set_materialize_grads(false);
    return {y, y.detach()};
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    Tensor dy = dense(gradients[0], kChannelsLast);
    Tensor second_dy = dense(gradients[1], kChannelsLast);
    if (!dy.defined()) std::swap(dy, second_dy);
    if (!dy.defined()) return Tensors(8);
    const Tensors saved = context->get_saved_variables();
    const Tensor& x = saved[0];
    const bool adds = context->saved_data["adds"].toBool();
    const Tensor gated = adds || second_dy.defined() ? at::empty_like(x) : Tensor();
    const Tensor dx = at::empty_like(x);
    const Tensor dweight = empty_beside(x, {x.size(1)});
    const Tensor dbias = empty_beside(x, {x.size(1)});
    const Tensor scratch = scratch_for(x);
    kernels::batch_norm_gradient({.shape = pixels_of(x),
                                  .dy = bf16s(dy),
                                  .second_dy = bf16s(second_dy),
                                  .x = bf16s(x),
                                  .mask = bytes(saved[1]),
                                  .statistics = floats(saved[2]),
                                  .dx = bf16s(dx),
                                  .gated = bf16s(gated),
                                  .dweight = floats(dweight),
                                  .dbias = floats(dbias),
                                  .scratch = floats(scratch),
                                  .frozen = context->saved_data["frozen"].toBool()},
                                 stream_of(x));
    return {dx, adds ? gated : Tensor(), dweight, dbias, {}, {}, {}, {}};
  }
};

}  // namespace

Twins batch_norm(const Tensor& x, const BatchNormState& state, const std::optional<Tensor>& shortcut,
                 Activation activation) {
  const Operands operands("batch norm", x, at::kBFloat16, 4);
  if (shortcut) operands.require("shortcut", *shortcut, at::kBFloat16, x.sizes());
  operands.require("weight", state.weight, at::kFloat, {x.size(1)});
  operands.require("bias", state.bias, at::kFloat, {x.size(1)});
  operands.require("running mean", state.running_mean, at::kFloat, {x.size(1)});
  operands.require("running variance", state.running_variance, at::kFloat, {x.size(1)});
  if (!state.running_mean.is_contiguous() || !state.running_variance.is_contiguous())
    throw InputError("the fused batch norm updates its running statistics in place, so they must be contiguous");
  const Tensors y =
      BatchNormFunction::apply(x, shortcut, state.weight, state.bias, state.running_mean, state.running_variance,
                               activation, !state.learns || pixels_of(x).rows == 1);
  return {y[0], y[1]};
}

}  // namespace ringside::fused

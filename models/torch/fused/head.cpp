#include <ATen/ops/mm.h>

#include "models/torch/fused/operands.hpp"

namespace ringside::fused {
namespace {

/// cuBLAS is far slower on an odd number of classes, so the products pad them to a multiple of this.
constexpr std::int64_t kClassTile = 128;

/// The logits are overwritten by their gradient, so no fp32 copy of them ever exists.
struct HeadFunction : ::torch::autograd::Function<HeadFunction> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight, const Tensor& targets,
                        double smoothing) {
    const std::int64_t classes = weight.size(0);
    const std::int64_t padded_classes = (classes + kClassTile - 1) / kClassTile * kClassTile;
    const Tensor padded = empty_beside(x, {padded_classes, weight.size(1)}, at::kBFloat16);
    padded.slice(0, 0, classes).copy_(weight);
    padded.slice(0, classes).zero_();
    const Tensor logits = at::mm(x, padded.t());
    const Tensor labels = dense(targets);
    Tensor losses = empty_beside(x, {x.size(0)});
    kernels::cross_entropy(matrix_of(logits), classes, bf16s(logits), address<kernels::Index>(labels), floats(losses),
                           static_cast<float>(smoothing), stream_of(x));
    context->save_for_backward({x, padded, logits});
    context->saved_data["classes"] = classes;
    return losses;
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = context->get_saved_variables();
    const Tensor& x = saved[0];
    const Tensor& padded = saved[1];
    const Tensor& dlogits = saved[2];
    // Each row's factor goes on the narrow side of a product, which saves a pass over the logits.
    const Tensor factors = gradients[0].unsqueeze(1);
    const Tensor dx = at::mm(dlogits, padded).mul_(factors);
    if (!context->needs_input_grad(1)) return {dx, {}, {}, {}};
    const Tensor dpadded = at::mm(dlogits.t(), x.clone().mul_(factors), at::kFloat);
    return {dx, dpadded.slice(0, 0, context->saved_data["classes"].toInt()), {}, {}};
  }
};

}  // namespace

Tensor head_losses(const Tensor& x, const Tensor& weight, const Tensor& targets, double label_smoothing) {
  const Operands operands("loss", x, at::kBFloat16, 2);
  operands.require("weight", weight, at::kFloat, {weight.size(0), x.size(1)});
  operands.require("targets", targets, at::kLong, {x.size(0)});
  return HeadFunction::apply(x, weight, targets, label_smoothing);
}

}  // namespace ringside::fused

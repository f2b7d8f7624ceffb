#pragma once

// The memory that each kernel touches. `touch` gets a reference to each pointer field, so it may also redirect it.

#include <cstddef>

#include "platform/device/backend.hpp"

namespace ringside::test {

enum class Use { kRead, kWrite, kUpdate };

/// Calls `touch(pointer, elements, use)` for each array, and returns the kernel's name.
template <class Touch>
const char* for_each_array(device::Kernel& kernel, Touch touch) {
  using namespace kernels;
  if (auto* k = std::get_if<device::Gemm>(&kernel)) {
    touch(k->a, k->m * k->k, Use::kRead);
    touch(k->b, k->k * k->n, Use::kRead);
    touch(k->c, k->m * k->n, Use::kWrite);
    return "Gemm";
  }
  if (auto* k = std::get_if<Fill>(&kernel)) {
    touch(k->values, k->count, Use::kWrite);
    return "Fill";
  }
  if (auto* k = std::get_if<Combine>(&kernel)) {
    touch(k->terms, k->reduction == Reduction::kMean ? 0 : k->count * size_of(k->type), Use::kRead);
    touch(k->values, k->count * size_of(k->type), Use::kUpdate);
    return "Combine";
  }
  if (auto* k = std::get_if<ScaleBytes>(&kernel)) {
    touch(k->bytes, k->count, Use::kRead);
    touch(k->values, k->count, Use::kWrite);
    return "ScaleBytes";
  }
  if (auto* k = std::get_if<NormalizeImages>(&kernel)) {
    touch(k->bytes, k->images * k->pixels * k->channels, Use::kRead);
    touch(k->values, k->images * k->pixels * k->channels * size_of(k->type), Use::kWrite);
    return "NormalizeImages";
  }
  if (auto* k = std::get_if<FoldImages>(&kernel)) {
    NormalizeImages& n = k->normalize;
    touch(n.bytes, n.images * k->height * k->width * n.channels, Use::kRead);
    touch(n.values, n.images * k->patches() * folded_channels(n.channels) * size_of(n.type), Use::kWrite);
    return "FoldImages";
  }
  if (auto* k = std::get_if<AddBias>(&kernel)) {
    touch(k->bias, k->columns, Use::kRead);
    touch(k->values, k->rows * k->columns, Use::kUpdate);
    return "AddBias";
  }
  if (auto* k = std::get_if<ReluBackward>(&kernel)) {
    touch(k->outputs, k->count, Use::kRead);
    touch(k->gradients, k->count, Use::kUpdate);
    return "ReluBackward";
  }
  if (auto* k = std::get_if<SumColumns>(&kernel)) {
    touch(k->values, k->rows * k->columns, Use::kRead);
    touch(k->sums, k->columns, Use::kWrite);
    return "SumColumns";
  }
  if (auto* k = std::get_if<SoftmaxCrossEntropy>(&kernel)) {
    touch(k->logits, k->samples * k->classes, Use::kRead);
    touch(k->labels, k->samples, Use::kRead);
    touch(k->scores, k->samples * 2, Use::kWrite);
    touch(k->gradients, k->samples * k->classes, Use::kWrite);
    if (k->in_top_five != nullptr) touch(k->in_top_five, k->samples, Use::kWrite);
    return "SoftmaxCrossEntropy";
  }
  if (auto* k = std::get_if<SumSquares>(&kernel)) {
    touch(k->values, k->count, Use::kRead);
    touch(k->sums, k->lanes, Use::kUpdate);
    return "SumSquares";
  }
  if (auto* k = std::get_if<Convert>(&kernel)) {
    touch(k->wide, k->count, k->widen ? Use::kWrite : Use::kRead);
    touch(k->narrow, k->count, k->widen ? Use::kRead : Use::kWrite);
    return "Convert";
  }
  if (auto* k = std::get_if<PlanStep>(&kernel)) {
    touch(k->scalars, 1, Use::kUpdate);
    return "PlanStep";
  }
  if (auto* k = std::get_if<PlanParameter>(&kernel)) {
    touch(k->absent, 1, Use::kRead);
    touch(k->scalars, 1, Use::kUpdate);
    touch(k->steps_missed, 1, Use::kUpdate);
    touch(k->own, 1, Use::kWrite);
    return "PlanParameter";
  }
  if (auto* k = std::get_if<SgdStep>(&kernel)) {
    touch(k->scalars, 1, Use::kRead);
    touch(k->gradients, k->count, Use::kRead);
    touch(k->weights, k->count, Use::kUpdate);
    touch(k->velocity, k->count, Use::kUpdate);
    return "SgdStep";
  }
  static_assert(std::variant_size_v<device::Kernel> == 16, "describe the new kernel here");
  auto& k = std::get<AdamWStep>(kernel);
  touch(k.scalars, 1, Use::kRead);
  touch(k.gradients, k.count, Use::kRead);
  touch(k.weights, k.count, Use::kUpdate);
  touch(k.mean, k.count, Use::kUpdate);
  touch(k.variance, k.count, Use::kUpdate);
  return "AdamWStep";
}

}  // namespace ringside::test

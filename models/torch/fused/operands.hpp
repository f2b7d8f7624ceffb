#pragma once

// What the layers share: checking tensors, and handing them to the kernels.

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/csrc/autograd/custom_function.h>

#include <cstdint>

#include <ringside/error.hpp>

#include "models/torch/fused/kernels/kernels.hpp"
#include "models/torch/fused/layers.hpp"

namespace ringside::fused {

using ::torch::autograd::AutogradContext;
using Tensors = ::torch::autograd::variable_list;

constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast;

/// Checks a layer's input, and then its other operands against it. The kernels read whatever they are pointed at.
class Operands {
 public:
  Operands(const char* layer, const Tensor& input, at::ScalarType type, std::int64_t dimensions)
      : layer_(layer), device_(input.device()) {
    if (input.scalar_type() == type && input.dim() == dimensions) return;
    throw InputError(c10::str("the fused ", layer_, " needs its input as ", type, " with ", dimensions,
                              " dimensions, not as ", input.scalar_type(), " ", input.sizes()));
  }

  void require(const char* name, const Tensor& operand, at::ScalarType type, at::IntArrayRef sizes) const {
    if (operand.scalar_type() == type && operand.sizes() == sizes && operand.device() == device_) return;
    throw InputError(c10::str("the fused ", layer_, " needs its ", name, " as ", type, " ", sizes, " on ", device_,
                              ", not as ", operand.scalar_type(), " ", operand.sizes(), " on ", operand.device()));
  }

 private:
  const char* layer_;
  at::Device device_;
};

/// The tensor itself if the kernels can read it in this order, and otherwise a copy. It may be undefined.
inline Tensor dense(const Tensor& tensor, at::MemoryFormat order = at::MemoryFormat::Contiguous) {
  if (!tensor.defined()) return tensor;
  const bool aligned = reinterpret_cast<std::uintptr_t>(tensor.const_data_ptr()) % kernels::kAlignment == 0;
  return aligned && tensor.is_contiguous(order) ? tensor : tensor.clone(order);
}

/// An undefined tensor's address is null, which leaves out an optional part of a kernel.
template <class Element>
Element* address(const Tensor& tensor) {
  return tensor.defined() ? static_cast<Element*>(tensor.data_ptr()) : nullptr;
}

inline kernels::Bf16* bf16s(const Tensor& tensor) { return address<kernels::Bf16>(tensor); }
inline float* floats(const Tensor& tensor) { return address<float>(tensor); }
inline std::uint8_t* bytes(const Tensor& tensor) { return address<std::uint8_t>(tensor); }

inline kernels::Matrix matrix_of(const Tensor& x) { return {x.size(0), x.size(1)}; }

inline kernels::Stream stream_of(const Tensor& x) {
  return x.is_cuda() ? c10::cuda::getCurrentCUDAStream(x.device().index()).stream() : nullptr;
}

/// A tensor on the same device as `x`, whose values are not set.
inline Tensor empty_beside(const Tensor& x, at::IntArrayRef sizes, at::ScalarType type = at::kFloat) {
  return at::empty(sizes, x.options().dtype(type));
}

/// For sums over all but the second dimension of `x`. It may be freed once they are queued, since LibTorch reuses
/// memory only for later work on the same stream.
inline Tensor scratch_for(const Tensor& x) { return empty_beside(x, {kernels::scratch_floats(x.size(1))}); }

}  // namespace ringside::fused

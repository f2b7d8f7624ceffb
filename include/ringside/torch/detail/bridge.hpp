#pragma once

// What the adapters of torch.hpp share.

#include <ATen/Parallel.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>
#include <torch/csrc/autograd/variable.h>
#include <torch/nn/module.h>
#include <torch/version.h>

#if TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR < 204
#error "ringside::torch needs LibTorch 2.4 or later"
#endif

// Only a LibTorch with CUDA has the first header, and only a build that has found CUDA has the second.
#if __has_include(<c10/cuda/impl/cuda_cmake_macros.h>) && __has_include(<cuda_runtime_api.h>)
#define RINGSIDE_TORCH_CUDA
#include <c10/core/Event.h>
#include <c10/cuda/CUDAGuard.h>
#endif

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include <ringside/detail/gradient_sync.hpp>
#include <ringside/error.hpp>
#include <ringside/torch/autocast.hpp>
#include <ringside/torch/fields.hpp>

namespace ringside::torch::detail {

using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

/// The types that both Ringside and LibTorch have.
inline constexpr std::array<std::pair<DataType, at::ScalarType>, 8> kScalarTypes{{
    {DataType::kUint8, at::kByte},
    {DataType::kInt8, at::kChar},
    {DataType::kInt32, at::kInt},
    {DataType::kInt64, at::kLong},
    {DataType::kBfloat16, at::kBFloat16},
    {DataType::kFloat16, at::kHalf},
    {DataType::kFloat32, at::kFloat},
    {DataType::kFloat64, at::kDouble},
}};

inline at::ScalarType scalar_type_of(DataType type) {
  for (const auto& [own, theirs] : kScalarTypes) {
    if (own == type) return theirs;
  }
  throw InputError("LibTorch cannot take unsigned 32- or 64-bit samples");
}

/// Booleans count as bytes.
inline NamedTensor describe(const std::string& name, const at::Tensor& tensor) {
  const at::ScalarType type = tensor.scalar_type() == at::kBool ? at::kByte : tensor.scalar_type();
  for (const auto& [own, theirs] : kScalarTypes) {
    if (theirs == type && tensor.is_non_overlapping_and_dense())
      return {name, {own, {tensor.sizes().begin(), tensor.sizes().end()}}, tensor.data_ptr()};
  }
  throw InputError(name + " must be dense, and of a real or integer type");
}

/// A module's parameters and buffers, with shared ones listed once.
struct Contents {
  explicit Contents(const ::torch::nn::Module& module) {
    std::set<const void*> seen;
    const auto take = [&](const auto& items, NamedTensors& trainable, NamedTensors& others) {
      for (const auto& item : items) {
        if (item.value().defined() && seen.insert(item.value().unsafeGetTensorImpl()).second)
          (item.value().requires_grad() ? trainable : others).emplace_back(item.key(), item.value());
      }
    };
    take(module.named_parameters(), trained, frozen);
    take(module.named_buffers(), buffers, buffers);
  }

  NamedTensors trained;
  NamedTensors frozen;
  NamedTensors buffers;
};

/// Makes a GPU's compute stream LibTorch's current one on this thread. Events order it after the stream that was
/// current, and that one after it at the end. On the CPU it does nothing.
class OnComputeStream {
 public:
  explicit OnComputeStream(Device& device) {
    if (!device.is_cuda()) return;
#ifdef RINGSIDE_TORCH_CUDA
    auto* handle = static_cast<cudaStream_t>(device.compute().native_handle());  // Which selects the GPU too.
    guard_.emplace(c10::cuda::getStreamFromExternal(handle, c10::cuda::current_device()));
    device_ = guard_->current_device();
    order(guard_->original_stream(), guard_->current_stream());
#else
    throw InputError("this LibTorch has no CUDA: use one that has, or set RINGSIDE_DEVICE=cpu");
#endif
  }
  OnComputeStream(const OnComputeStream&) = delete;
  OnComputeStream& operator=(const OnComputeStream&) = delete;
#ifdef RINGSIDE_TORCH_CUDA
  ~OnComputeStream() {
    if (guard_ && std::uncaught_exceptions() == 0) order(guard_->current_stream(), guard_->original_stream());
  }
#else
  ~OnComputeStream() = default;
#endif

  [[nodiscard]] at::Device device() const { return device_; }

 private:
  at::Device device_ = at::kCPU;
#ifdef RINGSIDE_TORCH_CUDA
  static void order(c10::Stream first, c10::Stream then) {
    if (first == then) return;
    c10::Event event(c10::kCUDA);
    event.record(first);
    event.block(then);
  }

  std::optional<c10::cuda::CUDAStreamGuard> guard_;
#endif
};

/// On the CPU, LibTorch computes on the caller's thread, which must first let the compute stream catch up.
inline void catch_up(Device& device) {
  if (!device.is_cuda()) device.compute().synchronize();
}

/// LibTorch may have counted its threads before the rank was bound.
inline void fit_threads(Context& context) {
  at::set_num_threads(std::min(at::get_num_threads(), ringside::detail::cores_of(context)));
}

inline at::Tensor view_of(const void* data, const TensorSpec& spec, std::size_t samples, at::Device device) {
  std::vector<std::int64_t> sizes{static_cast<std::int64_t>(samples)};
  sizes.insert(sizes.end(), spec.shape.begin(), spec.shape.end());
  const at::TensorOptions options = at::dtype(scalar_type_of(spec.type)).device(device);
  // LibTorch asks CUDA where a pointer lies, and a field with no values has none.
  if (data == nullptr) return at::empty(sizes, options);
  return at::from_blob(const_cast<void*>(data), sizes, options);
}

/// Images with their channels last keep that order in memory, but have LibTorch's usual dimensions.
inline Fields fields_of(const Batch& batch, at::Device device) {
  const SampleSpec& spec = ringside::detail::spec_of(batch);
  Fields fields;
  for (const FieldSpec& field : spec.fields()) {
    const at::Tensor view = view_of(batch.field(field.name), field.tensor, batch.size, device);
    fields.add(field.name, field.name == "input" && spec.channels_last ? view.permute({0, 3, 1, 2}) : view);
  }
  return fields;
}

/// Calls a function, on autograd's thread, each time that a parameter's `grad` has been updated.
class GradientHook {
 public:
  template <class Function>
  GradientHook(const at::Tensor& parameter, Function function)
      : node_(::torch::autograd::impl::grad_accumulator(parameter)) {
    using ::torch::autograd::variable_list;
    key_ = node_->add_post_hook(std::make_unique<::torch::autograd::utils::LambdaPostHook>(
        [function](const variable_list& outputs, const variable_list& /*inputs*/) {
          const at::NoGradGuard no_grad;
          function();
          return outputs;
        }));
  }
  GradientHook(const GradientHook&) = delete;
  GradientHook& operator=(const GradientHook&) = delete;
  ~GradientHook() { node_->del_post_hook(key_); }

  /// False once the parameter has been given other storage, after which the hook is never called.
  [[nodiscard]] bool holds(const at::Tensor& parameter) const {
    return ::torch::autograd::impl::try_get_grad_accumulator(parameter) == node_;
  }

 private:
  /// The parameter holds it only weakly.
  decltype(::torch::autograd::impl::grad_accumulator(at::Tensor())) node_;
  std::uintptr_t key_ = 0;
};

}  // namespace ringside::torch::detail

#pragma once

// A stand-in for CUDA graphs on the CPU. It records each of LibTorch's operations with the memory that it used, and a
// launch runs them again on that memory. So, like a real capture, it freezes whatever the host decided, and it refuses
// operations that read a value back. Unlike one, it also runs the operations as it records them.

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <set>

#include <ringside/torch/detail/graphs.hpp>

namespace ringside::test {

class RecordedGraphs final : public torch::detail::Graphs {
 public:
  RecordedGraphs() { library_.fallback(::torch::CppFunction::makeFromBoxedFunction<&record>()); }

  void begin() override {
    TORCH_INTERNAL_ASSERT(recording == nullptr, "a capture is already under way");
    recording = &graphs_.emplace_back();
    c10::impl::tls_set_dispatch_key_included(kKey, true);
  }

  std::size_t end() override {
    TORCH_INTERNAL_ASSERT(recording == &graphs_.back(), "a capture must end on the thread where it began");
    c10::impl::tls_set_dispatch_key_included(kKey, false);
    recording = nullptr;
    return graphs_.size() - 1;
  }

  void abandon() override {
    if (recording != nullptr) end();
    graphs_.clear();
  }

  void launch(std::size_t graph) override {
    TORCH_INTERNAL_ASSERT(recording == nullptr && !graphs_.at(graph).empty(), "an empty or unfinished graph");
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    for (const auto& operation : graphs_[graph]) operation();
  }

  [[nodiscard]] bool leaves_room() const override { return true; }

  /// For a kernel that is none of LibTorch's operations.
  static void record_launch(const std::function<void()>& again) {
    if (recording != nullptr) recording->push_back(again);
  }

 private:
  /// A key below autograd and autocast, which LibTorch itself leaves unused.
  static constexpr c10::DispatchKey kKey = c10::DispatchKey::Fake;

  struct Call {
    c10::OperatorHandle op;
    ::torch::jit::Stack arguments;
    std::vector<at::Tensor> results;

    void operator()() const {
      ::torch::jit::Stack stack = arguments;
      op.callBoxed(stack);
      const std::vector<at::Tensor> fresh = tensors_in(stack);
      for (std::size_t index = 0; index < fresh.size(); ++index) {
        if (!fresh[index].is_alias_of(results[index])) results[index].copy_(fresh[index]);
      }
    }
  };
  using Graph = std::vector<std::function<void()>>;

  /// The same memory in today's shape, and no part of autograd's graph.
  static c10::IValue frozen(const c10::IValue& value) {
    if (value.isTensor() && value.toTensor().defined()) return value.toTensor().variable_data();
    if (!value.isTensorList()) return value;
    std::vector<at::Tensor> list = value.toTensorVector();
    for (at::Tensor& tensor : list) tensor = tensor.variable_data();
    return list;
  }

  static std::vector<at::Tensor> tensors_in(c10::ArrayRef<c10::IValue> values) {
    std::vector<at::Tensor> tensors;
    for (const c10::IValue& value : values) {
      if (value.isTensor() && value.toTensor().defined()) tensors.push_back(value.toTensor().variable_data());
      if (!value.isTensorList()) continue;
      for (const at::Tensor& tensor : value.toTensorVector()) tensors.push_back(tensor.variable_data());
    }
    return tensors;
  }

  static void record(const c10::OperatorHandle& op, ::torch::jit::Stack* stack) {
    static const std::set<std::string> read_back{"aten::_local_scalar_dense", "aten::item",  "aten::is_nonzero",
                                                 "aten::masked_select",       "aten::equal", "aten::nonzero"};
    const c10::FunctionSchema& schema = op.schema();
    TORCH_CHECK(!read_back.contains(schema.name()), "called a synchronizing operation");
    Call call{op, {}, {}};
    for (const c10::IValue& value : ::torch::jit::last(*stack, schema.arguments().size()))
      call.arguments.push_back(frozen(value));
    const c10::impl::ExcludeDispatchKeyGuard once(kKey);
    op.callBoxed(stack);
    call.results = tensors_in(::torch::jit::last(*stack, schema.returns().size()));
    if (!op.hasTag(at::Tag::inplace_view)) recording->emplace_back(std::move(call));
  }

  static inline thread_local Graph* recording = nullptr;

  ::torch::Library library_{::torch::Library::IMPL, "_", kKey, __FILE__, __LINE__};
  std::deque<Graph> graphs_;
};

/// CUDA's own graphs on a GPU, and the stand-in on the CPU.
inline torch::detail::MakeGraphs graphs_for(const Device& device) {
  if (device.is_cuda()) return torch::detail::graphs_of(device);
  return [] { return std::make_unique<RecordedGraphs>(); };
}

}  // namespace ringside::test

#pragma once

#include <ringside/model.hpp>

#include "python/native/bindings.hpp"

namespace ringside::python {

/// A module of PyTorch's as a `Model`, through the calls of a `ModuleRunner` in python/ringside/_runner.py. That keeps
/// each batch itself, and gives only the sums of a pass's scores. No call here may hold the GIL, but for the first.
class PythonModel final : public Model {
 public:
  /// The runner must outlive every call.
  PythonModel(Device& device, nb::handle runner);

  [[nodiscard]] std::vector<Parameter> parameters() const override { return parameters_; }
  void initialise(std::size_t parameter, std::span<float> values, std::uint64_t seed) const override;
  void attach(Pass& pass, const std::shared_ptr<const Buffer>& owner) override;
  void prepare(Device& /*device*/, const SampleSpec& /*spec*/, std::size_t /*max_batch*/) override {}
  void forward(Pass& pass) override;
  void backward(Pass& pass) override;

  [[nodiscard]] std::vector<NamedTensor> state() override { return state_; }
  [[nodiscard]] std::vector<std::string> sums() const override { return sums_; }
  [[nodiscard]] Metrics metrics(const Evaluation& summed) const override;
  [[nodiscard]] Execution execution() const override;

 private:
  /// A tensor of PyTorch's over device memory. `owner` may be null.
  [[nodiscard]] nb::object view(const float* data, const std::vector<std::size_t>& shape, nb::handle owner) const;

  Device& device_;
  nb::handle runner_;
  std::vector<Parameter> parameters_;
  std::vector<NamedTensor> state_;
  std::vector<std::string> sums_;
};

}  // namespace ringside::python

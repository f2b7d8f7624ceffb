#pragma once

#include <functional>

#include <ringside/model.hpp>

namespace ringside::test {

/// One weight, which falls by the learning rate in each step of SGD, and one float of state, which counts this rank's
/// own steps. An evaluation's loss is what `loss_at` makes of the weight. It computes on the CPU.
class Slope : public Model {
 public:
  [[nodiscard]] std::vector<Parameter> parameters() const override { return {{"weight", {1}}}; }
  void initialise(std::size_t /*parameter*/, std::span<float> values, std::uint64_t /*seed*/) const override {
    values[0] = 0;
  }
  void prepare(Device& /*device*/, const SampleSpec& /*spec*/, std::size_t /*max_batch*/) override {}
  std::vector<NamedTensor> state() override { return {{"seen", {}, &seen}}; }

  void forward(Pass& pass) override {
    pass.stream().synchronize();
    if (pass.training()) seen += pace;
    for (std::size_t sample = 0; sample < pass.batch().size; ++sample) {
      pass.scores()[2 * sample] = pass.training() ? seen : loss_at(-*pass.weights(0));
      pass.scores()[2 * sample + 1] = pass.training() ? 0 : seen / 100;
    }
  }

  void backward(Pass& pass) override {
    *pass.gradient(0) = static_cast<float>(pass.batch().size) / static_cast<float>(pass.batch().global_size);
    pass.gradient_ready(0);
  }

  std::function<float(float steps)> loss_at = [](float steps) { return steps; };
  float pace = 1;
  float seen = 0;
};

}  // namespace ringside::test

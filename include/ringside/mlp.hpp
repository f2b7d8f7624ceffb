#pragma once

#include <cstddef>
#include <vector>

#include <ringside/model.hpp>

namespace ringside {

/// A classifier: fully connected layers with ReLU between them, and softmax cross-entropy at the end.
/// It takes float32 inputs as they are, and divides uint8 inputs by 255.
class Mlp : public Model {
 public:
  /// The number of inputs, the width of each hidden layer, then the number of classes.
  explicit Mlp(std::vector<std::size_t> widths, float label_smoothing = 0);

  /// Each layer's weight (outputs by inputs), then its bias, as in `torch.nn.Linear`.
  [[nodiscard]] std::vector<Parameter> parameters() const override;
  void initialise(std::size_t parameter, std::span<float> values, std::uint64_t seed) const override;
  void prepare(Device& device, const SampleSpec& spec, std::size_t max_batch) override;
  void forward(Pass& pass) override;
  void backward(Pass& pass) override;
  [[nodiscard]] std::optional<Work> work(std::size_t samples) const override;
  /// An evaluation has "top5_accuracy".
  [[nodiscard]] std::vector<std::string> sums() const override;
  [[nodiscard]] Metrics metrics(const Evaluation& summed) const override;
  [[nodiscard]] WeightScheme weight_scheme() const override;
  [[nodiscard]] Execution execution() const override;

 private:
  [[nodiscard]] std::size_t layers() const { return widths_.size() - 1; }
  [[nodiscard]] const float* input_of(std::size_t layer, const Batch& batch) const;

  std::vector<std::size_t> widths_;
  float label_smoothing_;
  Buffer scaled_inputs_;
  std::vector<Buffer> outputs_;
  std::vector<Buffer> output_gradients_;
};

}  // namespace ringside

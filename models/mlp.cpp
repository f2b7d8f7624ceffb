#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include <ringside/error.hpp>
#include <ringside/mlp.hpp>

#include "models/blueprint.hpp"
#include "models/metrics.hpp"
#include "platform/base/random.hpp"
#include "platform/base/text.hpp"
#include "platform/device/backend.hpp"

namespace ringside {
namespace {

constexpr std::size_t weight_of(std::size_t layer) { return 2 * layer; }
constexpr std::size_t bias_of(std::size_t layer) { return 2 * layer + 1; }

}  // namespace

Mlp::Mlp(std::vector<std::size_t> widths, float label_smoothing)
    : widths_(std::move(widths)), label_smoothing_(label_smoothing) {
  models::require_share("label smoothing", label_smoothing);
  const auto unfit = [](std::size_t width) { return width == 0 || width > std::numeric_limits<int>::max(); };
  if (widths_.size() < 2 || std::any_of(widths_.begin(), widths_.end(), unfit)) {
    throw InputError(
        fmt::format("an MLP needs two or more widths from 1 to 2^31 - 1, not [{}]", fmt::join(widths_, ", ")));
  }
}

std::vector<Parameter> Mlp::parameters() const {
  std::vector<Parameter> all;
  for (std::size_t layer = 0; layer < layers(); ++layer) {
    all.push_back({fmt::format("layers.{}.weight", layer), {widths_[layer + 1], widths_[layer]}});
    all.push_back({fmt::format("layers.{}.bias", layer), {widths_[layer + 1]}});
  }
  return all;
}

void Mlp::initialise(std::size_t parameter, std::span<float> values, std::uint64_t seed) const {
  // The distribution that torch.nn.Linear draws from.
  const float bound = 1.0F / std::sqrt(static_cast<float>(widths_.at(parameter / 2)));
  const std::uint64_t key = base::mix(base::mix(1, seed), parameter);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = (2 * base::unit_float(base::mix(key, i)) - 1) * bound;
}

void Mlp::prepare(Device& device, const SampleSpec& spec, std::size_t max_batch) {
  const std::string name = fmt::format("the {} MLP", fmt::join(widths_, "-"));
  models::require_no_extra_fields(name, spec);
  if (spec.input.elements() != widths_.front()) {
    throw InputError(fmt::format("{} takes {} values, but the data's samples have {} ({})", name, widths_.front(),
                                 spec.input.elements(), fmt::join(spec.input.shape, " x ")));
  }
  if ((spec.input.type != DataType::kUint8 && spec.input.type != DataType::kFloat32) ||
      spec.target.type != DataType::kInt64 || spec.target.elements() != 1) {
    throw InputError(fmt::format(
        "{} needs uint8 or float32 inputs, and one int64 label for each: save other inputs as float32", name));
  }
  if (spec.classes.value_or(0) > widths_.back()) {
    throw InputError(fmt::format("{} has {} classes, but the data has labels up to {}", name, widths_.back(),
                                 spec.classes.value_or(0) - 1));
  }
  device::backend_of(device)->prepare_products();
  const auto for_batch = [&](std::size_t width) { return device.allocate(max_batch * width * sizeof(float)); };
  scaled_inputs_ = spec.input.type == DataType::kUint8 ? for_batch(widths_.front()) : Buffer();
  outputs_.clear();
  output_gradients_.clear();
  for (std::size_t layer = 0; layer < layers(); ++layer) {
    outputs_.push_back(for_batch(widths_[layer + 1]));
    output_gradients_.push_back(for_batch(widths_[layer + 1]));
  }
}

std::optional<Work> Mlp::work(std::size_t samples) const {
  Work work;
  for (std::size_t layer = 0; layer < layers(); ++layer) {
    const std::size_t weights = widths_[layer] * widths_[layer + 1];
    const std::size_t products = layer == 0 ? 2 : 3;  // The inputs need no gradient.
    work.operations += static_cast<double>(products * 2 * samples * weights);
    work.bytes +=
        static_cast<double>(products * sizeof(float) * (weights + samples * (widths_[layer] + widths_[layer + 1])));
  }
  return work;
}

std::vector<std::string> Mlp::sums() const { return {models::kTopFive}; }

Metrics Mlp::metrics(const Evaluation& summed) const { return models::classifier_metrics(summed); }

WeightScheme Mlp::weight_scheme() const {
  return {.head = {fmt::format("layers.{}", layers() - 1)}, .config = R"({"ringside": {"model": "mlp"}})"};
}

Execution Mlp::execution() const { return {.settings = {{"label_smoothing", base::as_written(label_smoothing_)}}}; }

const float* Mlp::input_of(std::size_t layer, const Batch& batch) const {
  if (layer > 0) return outputs_[layer - 1].data<float>();
  return scaled_inputs_.bytes() != 0 ? scaled_inputs_.data<float>() : static_cast<const float*>(batch.inputs);
}

void Mlp::forward(Pass& pass) {
  const Batch& batch = pass.batch();
  Stream& stream = pass.stream();
  if (scaled_inputs_.bytes() != 0) {
    device::launch(stream,
                   kernels::ScaleBytes{scaled_inputs_.data<float>(), static_cast<const std::uint8_t*>(batch.inputs),
                                       1.0F / 255, batch.size * widths_.front()});
  }
  for (std::size_t layer = 0; layer < layers(); ++layer) {
    const std::size_t in = widths_[layer];
    const std::size_t out = widths_[layer + 1];
    auto* output = outputs_[layer].data<float>();
    const float floor = layer + 1 < layers() ? 0.0F : -std::numeric_limits<float>::infinity();
    device::launch(stream, device::Gemm{output, input_of(layer, batch), pass.weights(weight_of(layer)), false, true,
                                        batch.size, out, in});
    device::launch(stream, kernels::AddBias{output, pass.weights(bias_of(layer)), floor, batch.size, out});
  }
  device::launch(stream, kernels::SoftmaxCrossEntropy{.scores = pass.scores(),
                                                      .gradients = output_gradients_.back().data<float>(),
                                                      .logits = outputs_.back().data<float>(),
                                                      .labels = static_cast<const std::int64_t*>(batch.targets),
                                                      .scale = 1.0F / static_cast<float>(batch.global_size),
                                                      .samples = batch.size,
                                                      .classes = widths_.back(),
                                                      .smoothing = pass.training() ? label_smoothing_ : 0,
                                                      .in_top_five = pass.sums()});
}

void Mlp::backward(Pass& pass) {
  const Batch& batch = pass.batch();
  Stream& stream = pass.stream();
  for (std::size_t layer = layers(); layer-- > 0;) {
    const std::size_t in = widths_[layer];
    const std::size_t out = widths_[layer + 1];
    const float* input = input_of(layer, batch);
    const float* above = output_gradients_[layer].data<float>();
    if (pass.trains(bias_of(layer))) {
      device::launch(stream, kernels::SumColumns{pass.gradient(bias_of(layer)), above, batch.size, out});
      pass.gradient_ready(bias_of(layer));
    }
    if (pass.trains(weight_of(layer))) {
      device::launch(stream,
                     device::Gemm{pass.gradient(weight_of(layer)), above, input, true, false, out, in, batch.size});
      pass.gradient_ready(weight_of(layer));
    }
    if (layer == 0) break;
    auto* below = output_gradients_[layer - 1].data<float>();
    device::launch(stream,
                   device::Gemm{below, above, pass.weights(weight_of(layer)), false, false, batch.size, in, out});
    device::launch(stream, kernels::ReluBackward{below, input, batch.size * in});
  }
}

}  // namespace ringside

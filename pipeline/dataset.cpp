#include <fmt/core.h>

#include <functional>
#include <numeric>

#include <ringside/dataset.hpp>

#include "pipeline/builtin_dataset.hpp"
#include "pipeline/bytes.hpp"
#include "platform/device/normalize.hpp"

namespace ringside {

std::size_t TensorSpec::elements() const {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies<>());
}

std::size_t TensorSpec::bytes() const { return elements() * size_of(type); }

std::string Dataset::name(std::size_t index) const { return fmt::format("sample {}", index); }

SampleSpec delivered_spec(const Dataset& data, const std::optional<InputLayout>& layout) {
  SampleSpec result = data.spec();
  const std::optional<Normalization> rule = data.normalization();
  if (!rule) return result;
  std::vector<std::size_t>& shape = result.input.shape;
  if (result.input.type != DataType::kUint8 || shape.size() != 3 || shape[2] < 1 || shape[2] > 4) {
    throw InputError("only images of bytes, of shape [height, width, 1 to 4 channels], can be normalised");
  }
  if (rule->mean.size() != shape[2] || rule->deviation.size() != shape[2] ||
      !std::all_of(rule->deviation.begin(), rule->deviation.end(), [](float value) { return value > 0; })) {
    throw InputError(
        fmt::format("normalising takes a mean and a positive deviation for each of {} channels", shape[2]));
  }
  const InputLayout wanted = layout.value_or(InputLayout{.type = rule->type, .channels_last = rule->channels_last});
  if (wanted.type != DataType::kFloat32 && wanted.type != DataType::kBfloat16) {
    throw InputError("normalising gives float32 or bfloat16");
  }
  result.input.type = wanted.type;
  result.channels_last = wanted.channels_last || wanted.folded;
  result.folded = wanted.folded;
  if (wanted.folded) {
    shape = {kernels::folded_length(shape[0]), kernels::folded_length(shape[1]), kernels::folded_channels(shape[2])};
  } else if (!wanted.channels_last) {
    shape = {shape[2], shape[0], shape[1]};
  }
  return result;
}

void check_labels(const Dataset& data, std::size_t index, std::span<const std::byte> target, std::size_t classes) {
  const auto* labels = reinterpret_cast<const char*>(target.data());
  // The top bit is set by a negative label or by one that is too large. This form vectorises.
  std::uint64_t faults = 0;
  for (std::size_t at = 0; at < target.size(); at += sizeof(std::int64_t)) {
    const auto label = load<std::uint64_t>(labels + at);
    faults |= label | (classes - 1 - label);
  }
  if (faults >> 63U == 0) return;
  for (std::size_t at = 0; at < target.size(); at += sizeof(std::int64_t)) {
    if (load<std::uint64_t>(labels + at) < classes) continue;
    throw InputError(fmt::format("{} has label {}, but the data set has {} classes", data.name(index),
                                 load<std::int64_t>(labels + at), classes));
  }
}

}  // namespace ringside

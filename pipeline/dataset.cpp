#include <fmt/format.h>

#include <functional>
#include <numeric>

#include <ringside/dataset.hpp>

#include "pipeline/builtin_dataset.hpp"
#include "platform/base/bytes.hpp"
#include "platform/base/data_types.hpp"
#include "platform/device/kernels/normalize.hpp"

namespace ringside::pipeline {
namespace {

/// The first of these int64 values that is not in [0, limit).
std::optional<std::int64_t> first_beyond(std::span<const std::byte> values, std::size_t limit, bool may_ignore) {
  const auto* bytes = reinterpret_cast<const char*>(values.data());
  // The top bit is set by a negative value or by one that is too large. This form vectorises.
  std::uint64_t faults = 0;
  for (std::size_t at = 0; at < values.size(); at += sizeof(std::int64_t)) {
    const auto value = base::load<std::uint64_t>(bytes + at);
    faults |= value | (limit - 1 - value);
  }
  if (faults >> 63U == 0) return std::nullopt;
  for (std::size_t at = 0; at < values.size(); at += sizeof(std::int64_t)) {
    const auto value = base::load<std::int64_t>(bytes + at);
    if (static_cast<std::uint64_t>(value) >= limit && !(may_ignore && value == kIgnoredTarget)) return value;
  }
  return std::nullopt;
}

std::string one_class_message(const Origin& origin) {
  const std::string place = origin.paths.empty() ? "the data" : base::printable(origin.paths.back());
  if (origin.class_names.empty())
    return place + " gives every sample the same label, so it cannot be trained on: see --target, for other labels";
  return fmt::format("{} has only the class '{}', so it cannot be trained on: labels come from a folder for each class",
                     place, base::printable(origin.class_names.front()));
}

}  // namespace

std::string LeftOut::text() const {
  return fmt::format("{}: {}{}", what, count,
                     example.empty() ? "" : fmt::format(", such as {}", base::printable(example)));
}

void Origin::leave_out(const LeftOut& more) {
  if (more.count == 0) return;
  const auto same = std::find_if(left_out.begin(), left_out.end(), [&](auto& one) { return one.what == more.what; });
  if (same == left_out.end()) {
    left_out.push_back(more);
  } else {
    same->count += more.count;
  }
}

std::vector<std::string> BuiltinDataset::warnings() const {
  std::vector<std::string> lines;
  for (const LeftOut& some : origin.left_out) {
    if (some.warns) lines.push_back("left out " + some.text());
  }
  if (spec().target == no_target()) lines.push_back(origin.why_no_classes);
  if (origin.one_class) lines.push_back(one_class_message(origin));
  return lines;
}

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

std::vector<base::NamedPath> inputs_of(const Dataset& data) {
  std::vector<base::NamedPath> inputs;
  if (const BuiltinDataset* builtin = as_builtin(data)) {
    for (const std::string& path : builtin->origin.guarded) inputs.push_back({"the data in", path});
    if (!builtin->origin.class_names.empty())
      inputs.push_back({.role = "the data in", .path = builtin->origin.paths.front(), .holds_classes = true});
  }
  return inputs;
}

std::string describe_tensor(const TensorSpec& spec) {
  return fmt::format("{} [{}]", base::names_of(spec.type).numpy, fmt::join(spec.shape, ", "));
}

void check_labels(const Dataset& data, std::size_t index, std::span<const std::byte> target, std::size_t classes) {
  if (const auto label = first_beyond(target, classes, target.size() > sizeof(std::int64_t)))
    throw InputError(
        fmt::format("{} has label {}, but the data set has {} classes", data.name(index), *label, classes));
}

void check_tokens(const Dataset& data, std::size_t index, std::span<const std::byte> tokens, std::size_t vocabulary,
                  bool are_targets) {
  if (const auto token = first_beyond(tokens, vocabulary, are_targets)) {
    throw InputError(
        fmt::format("{} has the token {}, which is not in a vocabulary of {}: pass the true size as "
                    "--vocabulary, or the tokens' width as --token-bytes",
                    data.name(index), *token, vocabulary));
  }
}

void require_several_classes(const Dataset& data) {
  const BuiltinDataset* builtin = as_builtin(data);
  if (builtin != nullptr && builtin->origin.one_class) throw InputError(one_class_message(builtin->origin));
}

}  // namespace ringside::pipeline

namespace ringside {

std::string Dataset::name(std::size_t index) const { return fmt::format("sample {}", index); }

}  // namespace ringside

#include "pipeline/builtin_dataset.hpp"

#include <fmt/format.h>

#include <ringside/error.hpp>

#include "platform/base/data_types.hpp"
#include "platform/base/text.hpp"
#include "platform/base/units.hpp"
#include "platform/device/kernels/normalize.hpp"
#include "platform/storage/path.hpp"

namespace ringside::pipeline {
namespace {

std::string one_class_message(const Origin& origin) {
  const std::string place = origin.paths.empty() ? "the data" : base::printable(origin.paths.back());
  if (origin.class_names.empty() || !origin.input_column.empty())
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
  const auto same = std::ranges::find_if(left_out, [&](auto& one) { return one.what == more.what; });
  if (same == left_out.end()) return left_out.push_back(more);
  same->count += more.count;
}

std::vector<std::string> BuiltinDataset::warnings() const {
  std::vector<std::string> lines = origin.warnings;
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
      !std::ranges::all_of(rule->deviation, [](float value) { return value > 0; })) {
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

std::vector<std::string> describe_data(const BuiltinDataset& data, const std::string& heading) {
  const SampleSpec spec = delivered_spec(data);
  const Origin& origin = data.origin;
  std::string text = fmt::format("{}: {}", heading, origin.format);
  if (!origin.paths.empty()) {
    std::string names = base::printable(origin.paths.front());
    if (origin.paths.size() > 1)
      names += (origin.paths.size() == 2 ? " and " : " to ") + base::printable(origin.paths.back());
    text += fmt::format(", {} ({})", base::counted(origin.files, "file"), names);
  }
  text += fmt::format(", {} of {}", base::counted(data.size(), "sample"), describe_tensor(spec.input));
  for (const FieldSpec& field : spec.extra)
    text += fmt::format(" with {} {}", base::printable(field.name), describe_tensor(field.tensor));
  if (spec.classes && spec.target.elements() > 1) text += fmt::format(" from a vocabulary of {}", *spec.classes);
  if (spec.classes && spec.target.elements() == 1) text += " in " + base::counted(*spec.classes, "class");
  if (!origin.class_names.empty())
    text += fmt::format(" ({})", base::excerpt(fmt::format("{}", fmt::join(origin.class_names, ", "))));
  std::vector<std::string> lines{text};
  if (!origin.input_column.empty()) {
    const std::string target =
        origin.target_column == origin.input_column ? "its next tokens" : base::excerpt(origin.target_column);
    lines.push_back(fmt::format("  the input is the column {}{}", base::excerpt(origin.input_column),
                                spec.target == no_target() ? "" : ", and the target " + target));
  }
  if (!origin.paths.empty() && storage::is_remote(origin.paths.front())) {
    const storage::CachePlace cache = storage::cache_of(origin.paths.front());
    lines.push_back(fmt::format("  cached in {}, up to {} (see RINGSIDE_CACHE and RINGSIDE_CACHE_SIZE)",
                                base::printable(cache.folder), base::bytes_text(static_cast<double>(cache.bytes))));
  }
  for (const LeftOut& some : origin.left_out) {
    if (!some.warns) lines.push_back("  left out " + some.text());
  }
  return lines;
}

void require_several_classes(const Dataset& data) {
  const BuiltinDataset* builtin = as_builtin(data);
  if (builtin != nullptr && builtin->origin.one_class) throw InputError(one_class_message(builtin->origin));
}

}  // namespace ringside::pipeline

namespace ringside {

SampleSpec spec_on_device(const Dataset& data) { return pipeline::delivered_spec(data); }

std::string Dataset::name(std::size_t index) const { return fmt::format("sample {}", index); }

}  // namespace ringside

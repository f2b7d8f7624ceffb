#include "pipeline/fields.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <set>

#include <ringside/error.hpp>
#include <ringside/loader.hpp>

#include "platform/base/text.hpp"

namespace ringside::pipeline {

std::size_t field_number(const std::vector<FieldSpec>& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &FieldSpec::name);
  if (found != fields.end()) return found - fields.begin();
  std::vector<std::string> names(fields.size());
  std::ranges::transform(fields, names.begin(), [](const FieldSpec& field) { return base::printable(field.name); });
  throw Error(
      fmt::format("the samples have no field '{}', but only {}", base::printable(name), fmt::join(names, ", ")));
}

std::size_t sample_bytes(const SampleSpec& spec) {
  std::size_t bytes = 0;
  for (const FieldSpec& field : spec.fields()) bytes += field.tensor.bytes();
  return bytes;
}

}  // namespace ringside::pipeline

namespace ringside {
namespace {

void write_length(const Sample& sample, std::size_t which_varying, std::size_t length) {
  const detail::SlotLayout& layout = *sample.layout;
  const std::size_t field = layout.fields.size() - layout.varying.size() + which_varying;
  const auto value = static_cast<std::int64_t>(length);
  std::memcpy(layout.room(sample.slot, field, sample.place).data(), &value, sizeof value);
}

const detail::SlotLayout& layout_of(const Sample& sample) {
  if (sample.layout == nullptr) throw Error("only a sample that a loader made has fields besides its first two");
  return *sample.layout;
}

}  // namespace

std::vector<FieldSpec> SampleSpec::fields() const {
  std::vector<FieldSpec> all{{pipeline::kInputField, input}, {pipeline::kTargetField, target}};
  all.insert(all.end(), extra.begin(), extra.end());
  for (const std::string& name : varying) {
    const std::vector<std::size_t>& shape = all[pipeline::field_number(all, name)].tensor.shape;
    if (shape.empty() || shape.front() == 0)
      throw InputError(fmt::format("the field '{}' varies, so its shape needs a bound", base::printable(name)));
    all.push_back({name + ".length", {DataType::kInt64}});
  }
  for (std::set<std::string_view> seen; const FieldSpec& field : all) {
    if (!seen.insert(field.name).second)
      throw InputError(fmt::format("two fields have the name '{}'", base::printable(field.name)));
  }
  return all;
}

detail::SlotLayout::SlotLayout(const SampleSpec& spec, std::size_t samples) : fields(spec.fields()) {
  constexpr std::size_t kAlignment = 256;  // What cudaMalloc gives, and so what GPU kernels expect.
  for (const FieldSpec& field : fields) {
    offsets.push_back(bytes);
    sizes.push_back(field.tensor.bytes());
    bytes += (samples * sizes.back() + kAlignment - 1) / kAlignment * kAlignment;
  }
  for (const std::string& name : spec.varying) varying.push_back(pipeline::field_number(fields, name));
}

Sample detail::SlotLayout::sample_at(std::byte* slot, std::size_t place) const {
  const Sample sample{
      .input = room(slot, 0, place), .target = room(slot, 1, place), .layout = this, .slot = slot, .place = place};
  for (std::size_t which = 0; which < varying.size(); ++which)
    write_length(sample, which, fields[varying[which]].tensor.shape.front());
  return sample;
}

std::span<std::byte> Sample::field(std::string_view name) const {
  if (name == pipeline::kInputField) return input;
  if (name == pipeline::kTargetField) return target;
  return layout_of(*this).room(slot, pipeline::field_number(layout_of(*this).fields, name), place);
}

std::span<std::byte> Sample::field(std::string_view name, std::size_t length) const {
  const std::size_t number = pipeline::field_number(layout_of(*this).fields, name);
  const auto found = std::ranges::find(layout->varying, number);
  if (found == layout->varying.end())
    throw Error(fmt::format("the field '{}' is given a length, but is not among those that vary", name));
  const TensorSpec& tensor = layout->fields[number].tensor;
  const std::size_t bound = tensor.shape.front();
  if (length > bound) {
    throw InputError(
        fmt::format("its field '{}' has a length of {}, and the bound is {}", base::printable(name), length, bound));
  }
  write_length(*this, found - layout->varying.begin(), length);
  const std::span<std::byte> room = layout->room(slot, number, place);
  const std::size_t used = room.size() / bound * length;
  if (name == pipeline::kTargetField && tensor.type == DataType::kInt64) {
    for (std::size_t at = used; at < room.size(); at += sizeof kIgnoredTarget)
      std::memcpy(&room[at], &kIgnoredTarget, sizeof kIgnoredTarget);
  } else {
    std::ranges::fill(room.subspan(used), std::byte{0});
  }
  return room.first(used);
}

const void* Batch::field(std::string_view name) const {
  if (name == pipeline::kInputField) return inputs;
  if (name == pipeline::kTargetField) return targets;
  if (addresses == nullptr) throw Error("only a batch that Ringside made has fields besides its first two");
  const std::size_t number = pipeline::field_number(addresses->fields, name);
  return addresses->starts[number] + first * addresses->fields[number].tensor.bytes();
}

}  // namespace ringside

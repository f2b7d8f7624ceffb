#pragma once

// Where the fields of samples lie in memory.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <ringside/dataset.hpp>

namespace ringside::pipeline {

/// The first two of `SampleSpec::fields`.
inline constexpr const char* kInputField = "input";
inline constexpr const char* kTargetField = "target";

/// Throws an `Error` that lists the fields if none has this name.
std::size_t field_number(const std::vector<FieldSpec>& fields, std::string_view name);

/// Of all the fields together.
std::size_t sample_bytes(const SampleSpec& spec);

}  // namespace ringside::pipeline

namespace ringside::detail {

/// A slot has each field of all its samples together, one field after another.
struct SlotLayout {
  SlotLayout(const SampleSpec& spec, std::size_t samples);

  /// The room for one sample. Until a data set says otherwise, its varying fields count as full.
  [[nodiscard]] Sample sample_at(std::byte* slot, std::size_t place) const;
  [[nodiscard]] std::span<std::byte> room(std::byte* slot, std::size_t field, std::size_t place) const {
    return {slot + offsets[field] + place * sizes[field], sizes[field]};
  }
  /// How much of a slot must be copied for its first samples.
  [[nodiscard]] std::size_t bytes_for(std::size_t samples) const {
    return samples == 0 ? 0 : offsets.back() + samples * sizes.back();
  }

  std::vector<FieldSpec> fields;
  /// For each field: where it starts, and its bytes in one sample.
  std::vector<std::size_t> offsets;
  std::vector<std::size_t> sizes;
  /// The numbers of the fields that vary. Their lengths are the last fields, in the same order.
  std::vector<std::size_t> varying;
  std::size_t bytes = 0;
};

/// The fields of a batch on the device. Queued work may read it, so it stays as it is while the batch is in use.
struct FieldAddresses {
  std::vector<FieldSpec> fields;
  std::vector<const std::byte*> starts;
};

}  // namespace ringside::detail

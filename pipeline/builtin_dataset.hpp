#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include <ringside/dataset.hpp>

#include "pipeline/origin.hpp"
#include "platform/base/output_file.hpp"

namespace ringside::pipeline {

/// A fingerprint in parts, by which a checkpoint can tell a damaged sample from other data.
struct FingerprintParts {
  /// Of the names, the labels and the transform.
  std::uint64_t index = 0;
  /// Of the content of a spread of the samples: 0 for one that is damaged.
  std::vector<std::uint64_t> samples{};
};

/// What Ringside's own data sets offer beyond a user's.
class BuiltinDataset : public Dataset {
 public:
  /// Throws if any part of a sample is damaged, even one that a transform would leave out. False if it has no more
  /// to check than `read` does.
  [[nodiscard]] virtual bool verify(std::size_t /*index*/) const { return false; }
  /// Throws for the first damage that opening the data came across. With `may_skip`, only for damage that hides an
  /// unknown number of samples.
  virtual void throw_if_damaged(bool /*may_skip*/) const {}
  /// Throws an `Error` if a mapped file has changed since it was opened. Only then are earlier reads known to be right.
  virtual void check_files() const {}
  /// As `name`, but without reading anything, since storage may have hung.
  [[nodiscard]] virtual std::string place_of(std::size_t index) const { return name(index); }
  /// Empty if damage cannot be told from other content. It may take as long as reading a few batches.
  [[nodiscard]] virtual std::optional<FingerprintParts> fingerprint_parts() const { return {}; }
  [[nodiscard]] std::vector<std::string> warnings() const override;

  /// Complete once the data has been opened.
  Origin origin;
};

/// Null for a data set of the user's.
inline const BuiltinDataset* as_builtin(const Dataset& data) { return dynamic_cast<const BuiltinDataset*>(&data); }

/// For `check_outputs`. Empty for a data set of the user's.
std::vector<base::NamedPath> inputs_of(const Dataset& data);

/// What a model gets: the data's `spec`, after its `normalization`, in a loader with this `layout`.
SampleSpec delivered_spec(const Dataset& data, const std::optional<InputLayout>& layout = {});

/// Such as "uint8 [28, 28]".
std::string describe_tensor(const TensorSpec& spec);

/// The target of data without labels: no values, so that no model can train on it by mistake.
inline TensorSpec no_target() { return {DataType::kInt64, {0}}; }

/// Throws unless each of a sample's labels is a class. Where there are several, some may be `kIgnoredTarget`.
void check_labels(const Dataset& data, std::size_t index, std::span<const std::byte> target, std::size_t classes);

/// Throws unless each of these int64 values is below `vocabulary`. Targets may also be `kIgnoredTarget`.
void check_tokens(const Dataset& data, std::size_t index, std::span<const std::byte> tokens, std::size_t vocabulary,
                  bool are_targets);

/// Throws if all samples have one label, on which any model would score full marks.
void require_several_classes(const Dataset& data);

}  // namespace ringside::pipeline

namespace ringside {

/// What a data set says of the work behind its samples. The rest of its time counts as reading.
struct detail::SampleCosts {
  std::chrono::steady_clock::duration decode{};
  std::chrono::steady_clock::duration transform{};
  /// If it stays 0, the samples count at their own size.
  std::uint64_t bytes_read = 0;
};

}  // namespace ringside

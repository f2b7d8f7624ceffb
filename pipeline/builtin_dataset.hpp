#pragma once

// What Ringside knows about its own data sets beyond the public `Dataset`, and how it describes them.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include <ringside/dataset.hpp>

#include "pipeline/blocks.hpp"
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
  /// Whether the samples are image files, of which `read` decodes only the part that the transform needs.
  [[nodiscard]] virtual bool decodes_images() const { return false; }
  /// For image files: throws if any part of one is damaged, even a part that `read` would leave out.
  virtual void verify(std::size_t /*index*/) const {}
  /// Throws for the first damage that opening the data came across. With `may_skip`, only for damage that hides an
  /// unknown number of samples.
  virtual void throw_if_damaged(bool /*may_skip*/) const {}
  /// Throws an `Error` if a mapped file has changed since it was opened. Only then are earlier reads known to be right.
  virtual void check_files() const {}
  /// As `name`, but without reading anything, since storage may have hung.
  [[nodiscard]] virtual std::string place_of(std::size_t index) const { return name(index); }
  /// Empty if damage cannot be told from other content. It may take as long as reading a few batches.
  [[nodiscard]] virtual std::optional<FingerprintParts> fingerprint_parts() const { return {}; }
  /// Null if any sample is as cheap to get at as the next.
  [[nodiscard]] virtual const Blocks* blocks() const { return nullptr; }
  [[nodiscard]] std::vector<std::string> warnings() const override;

  /// Complete once the data has been opened.
  Origin origin;
};

/// Null for a data set of the user's.
inline const BuiltinDataset* as_builtin(const Dataset& data) { return dynamic_cast<const BuiltinDataset*>(&data); }

inline const Blocks* blocks_of(const Dataset& data) {
  return as_builtin(data) != nullptr ? as_builtin(data)->blocks() : nullptr;
}

/// Passes calls on to another data set, which may be a user's. A subclass changes how the samples are read.
class DatasetAdapter : public BuiltinDataset {
 public:
  explicit DatasetAdapter(std::shared_ptr<const Dataset> inner)
      : inner_(std::move(inner)), builtin_(as_builtin(*inner_)) {
    if (builtin_ != nullptr) origin = builtin_->origin;
  }

  [[nodiscard]] std::size_t size() const final { return inner_->size(); }
  [[nodiscard]] std::string name(std::size_t index) const final { return inner_->name(index); }
  [[nodiscard]] bool read_ahead(std::size_t index) const final { return inner_->read_ahead(index); }
  [[nodiscard]] std::vector<std::string> warnings() const final { return inner_->warnings(); }
  [[nodiscard]] std::string place_of(std::size_t index) const final {
    return builtin_ != nullptr ? builtin_->place_of(index) : name(index);
  }
  [[nodiscard]] const Blocks* blocks() const final { return blocks_of(*inner_); }
  void throw_if_damaged(bool may_skip) const final {
    if (builtin_ != nullptr) builtin_->throw_if_damaged(may_skip);
  }
  void check_files() const final {
    if (builtin_ != nullptr) builtin_->check_files();
  }

 protected:
  [[nodiscard]] const Dataset& inner() const { return *inner_; }

 private:
  std::shared_ptr<const Dataset> inner_;
  const BuiltinDataset* builtin_;
};

/// The files and folders that no output may replace, for `check_outputs`. Empty for a data set of the user's.
std::vector<base::NamedPath> inputs_of(const Dataset& data);

/// What a model gets: the data's `spec`, after its `normalization`, in a loader with this `layout`.
SampleSpec delivered_spec(const Dataset& data, const std::optional<InputLayout>& layout = {});

/// Such as "uint8 [28, 28]".
std::string describe_tensor(const TensorSpec& spec);

/// Whether it has the type and the axes of a picture.
inline bool is_image_of_bytes(const TensorSpec& spec) {
  return spec.type == DataType::kUint8 && (spec.shape.size() == 2 || spec.shape.size() == 3);
}

/// Lines that say what was read: the format, the files, the samples and the classes, and what was left out without a
/// warning. The first starts with `heading`.
std::vector<std::string> describe_data(const BuiltinDataset& data, const std::string& heading);

/// The target of data without labels: no values, so that no model can train on it by mistake.
inline TensorSpec no_target() { return {DataType::kInt64, {0}}; }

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

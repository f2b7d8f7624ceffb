#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/builtin_dataset.hpp"

namespace ringside::pipeline {

/// Labelled files that have yet to be decoded: those in a folder, the members of tar shards, or a table's images.
class FileSet {
 public:
  /// No sample's file is read into memory if it is larger than this.
  static constexpr std::size_t kLargestFile = std::size_t{1} << 30U;

  virtual ~FileSet() = default;

  [[nodiscard]] virtual std::size_t size() const = 0;
  /// Empty if there are no labels.
  [[nodiscard]] virtual std::optional<std::size_t> classes() const = 0;
  /// Replaces `bytes` with a file's content, and returns its label. Errors name the file.
  virtual std::int64_t load(std::size_t index, std::string& bytes) const = 0;
  /// As `File::read_ahead`.
  [[nodiscard]] virtual bool read_ahead(std::size_t index) const = 0;
  [[nodiscard]] virtual std::string name(std::size_t index) const = 0;
  /// These three are as in `BuiltinDataset`.
  [[nodiscard]] virtual std::string place_of(std::size_t index) const { return name(index); }
  virtual void throw_if_damaged(bool /*may_skip*/) const {}
  [[nodiscard]] virtual const Blocks* blocks() const { return nullptr; }
  /// A hash of every name and label.
  [[nodiscard]] virtual std::uint64_t index_hash() const = 0;

  /// The files whose content is in the fingerprint. It starts fetching them.
  [[nodiscard]] std::vector<std::size_t> spread() const;
  /// A hash of every name and label, and the content of that spread.
  [[nodiscard]] std::uint64_t fingerprint() const;

  Origin origin;
};

/// The part of a data set that does not depend on how its files are decoded.
class FileDataset : public BuiltinDataset {
 public:
  explicit FileDataset(std::unique_ptr<const FileSet> files) : files_(std::move(files)) { origin = files_->origin; }

  [[nodiscard]] std::size_t size() const final { return files_->size(); }
  [[nodiscard]] std::string name(std::size_t index) const final { return files_->name(index); }
  [[nodiscard]] std::string place_of(std::size_t index) const final { return files_->place_of(index); }
  void throw_if_damaged(bool may_skip) const final { files_->throw_if_damaged(may_skip); }
  [[nodiscard]] const Blocks* blocks() const final { return files_->blocks(); }
  void verify(std::size_t index) const final { static_cast<void>(load_verified(index)); }
  [[nodiscard]] bool read_ahead(std::size_t index) const final;
  [[nodiscard]] std::uint64_t fingerprint() const final { return with_settings(files_->fingerprint()); }
  [[nodiscard]] std::optional<FingerprintParts> fingerprint_parts() const final;

 protected:
  /// Throws if a file's content is damaged anywhere.
  virtual void verify_content(std::string_view /*content*/) const {}
  /// Adds how the files are decoded to a hash of them.
  [[nodiscard]] virtual std::uint64_t with_settings(std::uint64_t hash) const { return hash; }
  /// Returns `input` with the files' labels as its targets.
  [[nodiscard]] SampleSpec labelled(SampleSpec input) const;
  /// Writes the label if `sample` has room for just that. The content lasts until this thread's next call.
  [[nodiscard]] std::string_view load(std::size_t index, const Sample& sample = {}) const;

 private:
  [[nodiscard]] std::string_view load_verified(std::size_t index) const;

  std::unique_ptr<const FileSet> files_;
  mutable std::atomic<std::size_t> cached_in_a_row_ = 0;
};

}  // namespace ringside::pipeline

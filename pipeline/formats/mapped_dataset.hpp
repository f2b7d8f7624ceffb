#pragma once

#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <string_view>
#include <vector>

#include "pipeline/builtin_dataset.hpp"
#include "platform/storage/mapped_file.hpp"

namespace ringside::pipeline {

/// Samples that lie in memory or in mapped files, and need no decoding.
class MappedDataset : public BuiltinDataset {
 public:
  /// Where a sample's input lies; empty if it is not in one piece.
  [[nodiscard]] virtual std::string_view stored(std::size_t index) const = 0;

  /// It stops once the data is in the page cache, since a call costs more than copying a small sample.
  [[nodiscard]] bool read_ahead(std::size_t index) const override {
    constexpr std::size_t kCallsBetweenLooks = 512;
    if (calls_++ % kCallsBetweenLooks == 0) cold_ = std::ranges::any_of(mappings_, storage::is_cold);
    const std::string_view bytes = stored(index);
    if (!cold_ || bytes.empty()) return false;
    storage::read_pages_ahead(bytes);
    return true;
  }

  void check_files() const final {
    if (files_.size() > kFewFiles) return;
    for (const storage::MappedFile& file : files_) file.check();
  }

 protected:
  /// The result lasts as long as the data set does.
  std::string_view map(const std::string& path) { return files_.emplace_back(path).bytes(); }
  /// The same for a file that had to be unpacked.
  std::string_view keep(Buffer unpacked) { return storage::view_of(unpacked_.emplace_back(std::move(unpacked))); }
  /// Follows a read from the file that was mapped n-th. Of many files, checking only that one costs less.
  void check_file(std::size_t number) const {
    if (files_.size() > kFewFiles) files_[number].check();
  }
  /// Has `read_ahead` watch whether these bytes are in the page cache.
  void note_mapping(std::string_view mapping) { mappings_.push_back(mapping); }
  /// Adds up to `count` evenly spaced samples to a hash, as they are stored. Checkpoints hold the result.
  [[nodiscard]] std::uint64_t hash_spread(std::uint64_t hash, std::size_t count) const {
    const std::size_t stride = size() / count + 1;
    for (std::size_t index = 0; blocks() != nullptr && index < size(); index += stride)
      static_cast<void>(read_ahead(index));
    for (std::size_t index = 0; index < size(); index += stride) {
      const std::string_view bytes = content(index);
      hash = XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash);
    }
    return hash;
  }
  /// As `stored`, for a data set that has to fetch it. It lasts until this thread's next call.
  [[nodiscard]] virtual std::string_view content(std::size_t index) const { return stored(index); }

 private:
  static constexpr std::size_t kFewFiles = 8;

  std::vector<storage::MappedFile> files_;
  std::vector<Buffer> unpacked_;
  std::vector<std::string_view> mappings_;
  mutable std::atomic<std::size_t> calls_ = 0;
  mutable std::atomic<bool> cold_ = false;
};

}  // namespace ringside::pipeline

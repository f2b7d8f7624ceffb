#include "pipeline/file_set.hpp"

#include <xxhash.h>

#include "platform/base/bytes.hpp"

namespace ringside::pipeline {

std::vector<std::size_t> FileSet::spread() const {
  constexpr std::size_t kMaxFiles = 128;
  std::vector<std::size_t> indices;
  for (std::size_t index = 0; index < size(); index += (size() - 1) / kMaxFiles + 1) indices.push_back(index);
  for (const std::size_t index : indices) {
    try {
      static_cast<void>(read_ahead(index));
    } catch (const InputError&) {  // NOLINT(*-empty-catch): loading it meets the same fault
    }
  }
  return indices;
}

std::uint64_t FileSet::fingerprint() const {
  std::uint64_t hash = index_hash();
  std::string bytes;
  for (const std::size_t index : spread()) {
    try {
      load(index, bytes);
      hash = XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash);
    } catch (const InputError&) {
      ++hash;  // The loader reports it, or skips it, in its turn.
    }
  }
  return hash;
}

std::optional<FingerprintParts> FileDataset::fingerprint_parts() const {
  FingerprintParts parts{.index = with_settings(files_->index_hash())};
  for (const std::size_t index : files_->spread()) {
    try {
      const std::string_view bytes = load_verified(index);
      parts.samples.push_back(XXH3_64bits(bytes.data(), bytes.size()));
    } catch (const InputError&) {
      parts.samples.push_back(0);
    }
  }
  return parts;
}

/// Asking costs system calls, so after a run of files that were already in the page cache it asks about only a few.
bool FileDataset::read_ahead(std::size_t index) const {
  constexpr std::size_t kConvincing = 64;
  constexpr std::size_t kOneIn = 16;
  const std::size_t run = cached_in_a_row_++;
  if ((run < kConvincing || run % kOneIn == 0) && !files_->read_ahead(index)) cached_in_a_row_ = 0;
  return true;
}

SampleSpec FileDataset::labelled(SampleSpec input) const {
  input.classes = files_->classes();
  if (!input.classes) input.target = no_target();
  return input;
}

std::string_view FileDataset::load(std::size_t index, const Sample& sample) const {
  thread_local std::string bytes;
  const std::int64_t label = files_->load(index, bytes);
  if (sample.target.size() == sizeof label) std::memcpy(sample.target.data(), &label, sizeof label);
  if (sample.costs != nullptr) sample.costs->bytes_read += bytes.size();
  return bytes;
}

std::string_view FileDataset::load_verified(std::size_t index) const {
  const std::string_view content = load(index);
  base::with_error_context([&] { return name(index); }, [&] { verify_content(content); });
  return content;
}

}  // namespace ringside::pipeline

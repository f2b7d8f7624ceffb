#include "pipeline/loader/sample_reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>

#include <ringside/error.hpp>

#include "pipeline/labels.hpp"
#include "platform/base/random.hpp"
#include "platform/storage/storage_wait.hpp"

namespace ringside::pipeline {

SampleReader::SampleReader(const Dataset& data, const Sampler& sampler, const LoaderOptions& options)
    : data_(data),
      builtin_(as_builtin(data)),
      mapped_(dynamic_cast<const MappedDataset*>(&data)),
      sampler_(sampler),
      max_skipped_(options.max_skipped),
      layout_(data.spec(), sampler.largest_batch()),
      sample_bytes_(sample_bytes(data.spec())),
      classes_(data.spec().classes),
      vocabulary_(options.vocabulary) {
  if (classes_ && data.spec().target.type != DataType::kInt64) {
    throw InputError("a data set that has classes must have int64 targets");
  }
  if (vocabulary_ && (data.spec().input.type != DataType::kInt64 || data.spec().target.type != DataType::kInt64))
    throw InputError("a loader that has a vocabulary needs int64 inputs and targets");
  if (builtin_ != nullptr) builtin_->throw_if_damaged(max_skipped_ != 0);
}

ReadResult SampleReader::read(const BatchSpan& span, std::size_t first, std::size_t end, std::byte* slot) const {
  constexpr std::size_t kAhead = 4;
  const base::Clock::time_point start = base::Clock::now();
  ReadResult result;
  std::array<std::uint64_t, Sampler::kMaxAtOnce> indices{};
  std::size_t at = first;
  std::atomic<std::uint64_t> current = 0;
  try {
    while (at < end) {
      const std::size_t count = std::min(indices.size(), end - at);
      sampler_.samples(span.epoch, span.first + at, {indices.data(), count});
      current = indices[0];
      // A mapped file is read by page faults, which nothing else would name.
      std::optional<storage::StorageWait> wait;
      if (builtin_ != nullptr) wait.emplace([this, &current] { return builtin_->place_of(current); });
      for (std::size_t i = 0, warmed = 0; i < count; ++i, ++at) {
        while (mapped_ != nullptr && warmed < std::min(count, i + kAhead)) warm_caches(indices[warmed++]);
        current.store(indices[i], std::memory_order_relaxed);
        read_or_replace(indices[i], sampler_.seed_of(span.epoch, indices[i]), slot, at, result);
      }
      if (builtin_ != nullptr && at == end) builtin_->check_files();
    }
  } catch (...) {
    result.error = std::current_exception();
    result.failed_at = at;
  }
  if (result.costs.bytes_read == 0) result.costs.bytes_read = (at - first) * sample_bytes_;
  result.seconds = base::Seconds(base::Clock::now() - start).count();
  return result;
}

void SampleReader::read_checked(std::uint64_t index, const Sample& sample) const {
  data_.read(index, sample);
  if (classes_) check_labels(data_, index, sample.target, *classes_);
  if (!vocabulary_) return;
  check_tokens(data_, index, sample.input, *vocabulary_, false);
  check_tokens(data_, index, sample.target, *vocabulary_, true);
}

/// A damaged sample is replaced by another, chosen by its seed alone. The batch keeps its size, so no other rank need
/// know.
void SampleReader::read_or_replace(std::uint64_t index, std::uint64_t seed, std::byte* slot, std::size_t place,
                                   ReadResult& result) const {
  const std::uint64_t damaged = index;
  std::uint64_t offset = 0;
  std::uint64_t stride = 0;
  for (std::size_t failures = 0;; ++failures) {
    Sample sample = layout_.sample_at(slot, place);
    sample.seed = seed;
    sample.costs = &result.costs;
    try {
      return read_checked(index, sample);
    } catch (const InputError& error) {
      if (builtin_ != nullptr) builtin_->check_files();  // A file that has changed only looks like damage.
      if (max_skipped_ == 0) throw;
      result.skipped.push_back({index, error.what(), place});
      if (failures == max_skipped_) return;  // That is one too many, so this batch will never be handed out.
      const std::size_t others = data_.size() - 1;
      if (failures == others) throw InputError(fmt::format("every sample is damaged; for one, {}", error.what()));
      // Damaged samples are often neighbours. Long strides that visit every sample get past them at once, and evenly.
      if (failures == 0) {
        offset = base::mix(sample.seed, 0) % others;
        for (stride = base::mix(sample.seed, 1) % others; std::gcd(stride, others) != 1;) ++stride;
      }
      index = (damaged + 1 + offset) % data_.size();
      offset = (offset + stride) % others;
    }
  }
}

/// Prefetches the start of a sample. The processor cannot foresee a shuffled sample, but fetches the rest by itself.
void SampleReader::warm_caches(std::uint64_t index) const {
  constexpr std::size_t kLine = 64;
  constexpr std::size_t kMaxBytes = 4096;
  constexpr int kIntoLevel2 = 2;
  const std::string_view bytes = mapped_->stored(index).substr(0, kMaxBytes);
  for (std::size_t at = 0; at < bytes.size(); at += kLine) __builtin_prefetch(&bytes[at], 0, kIntoLevel2);
}

}  // namespace ringside::pipeline

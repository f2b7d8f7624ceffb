#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <vector>

#include "pipeline/fields.hpp"
#include "pipeline/formats/mapped_dataset.hpp"
#include "pipeline/loader/sampler.hpp"

namespace ringside::pipeline {

/// A sample that could not be read.
struct Damage {
  std::uint64_t index = 0;
  std::string problem{};
  /// The place in the batch that another sample took.
  std::size_t place = 0;
};

/// The outcome of reading a part of a batch: its cost, and what went wrong.
struct ReadResult {
  double seconds = 0;
  detail::SampleCosts costs{};
  /// Samples that others have replaced.
  std::vector<Damage> skipped{};
  /// What ended the reading, at which sample of the batch.
  std::exception_ptr error{};
  std::size_t failed_at = 0;
};

/// Writes samples into a batch, checks their labels, and replaces damaged ones if it may. Any thread may use it.
class SampleReader {
 public:
  SampleReader(const Dataset& data, const Sampler& sampler, const LoaderOptions& options);

  /// Reads samples [first, end) of a batch into a slot.
  ReadResult read(const BatchSpan& span, std::size_t first, std::size_t end, std::byte* slot) const;

  [[nodiscard]] const detail::SlotLayout& layout() const { return layout_; }
  [[nodiscard]] std::size_t bytes_per_sample() const { return sample_bytes_; }

 private:
  void read_or_replace(std::uint64_t index, std::uint64_t seed, std::byte* slot, std::size_t place,
                       ReadResult& result) const;
  void read_checked(std::uint64_t index, const Sample& sample) const;
  void warm_caches(std::uint64_t index) const;

  const Dataset& data_;
  const BuiltinDataset* builtin_;
  const MappedDataset* mapped_;
  const Sampler& sampler_;
  std::size_t max_skipped_;
  detail::SlotLayout layout_;
  std::size_t sample_bytes_;
  std::optional<std::size_t> classes_;
  std::optional<std::size_t> vocabulary_;
};

}  // namespace ringside::pipeline

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <ringside/loader.hpp>

namespace ringside::pipeline {

/// One rank's part of one global batch: `size` consecutive places in its epoch's order, from `first`.
struct BatchSpan {
  std::uint64_t epoch = 0;
  std::uint64_t first = 0;
  std::size_t size = 0;
  std::size_t global_size = 0;
};

/// Decides which samples go where. It has no state, so any batch can be looked up at once.
class Sampler {
 public:
  static constexpr std::size_t kMaxAtOnce = 64;

  /// Throws unless the options make sense.
  Sampler(std::uint64_t samples, const LoaderOptions& options);

  [[nodiscard]] std::uint64_t batches_per_epoch() const {
    return drop_last_ ? samples_ / global_batch_ : (samples_ - 1) / global_batch_ + 1;
  }
  /// The most samples that any rank gets in a batch.
  [[nodiscard]] std::size_t largest_batch() const;
  /// Batches are numbered from the start of training, across epochs.
  [[nodiscard]] BatchSpan batch(std::uint64_t number) const;
  /// The sample at a place in an epoch's order.
  [[nodiscard]] std::uint64_t sample(std::uint64_t epoch, std::uint64_t place) const;
  /// The samples at up to `kMaxAtOnce` consecutive places, faster.
  void samples(std::uint64_t epoch, std::uint64_t first, std::span<std::uint64_t> indices) const;
  /// What a sample's augmentation is drawn from.
  [[nodiscard]] std::uint64_t seed_of(std::uint64_t epoch, std::uint64_t index) const;
  /// How many consecutive places draw on the same few blocks. 0 without a block shuffle.
  [[nodiscard]] std::uint64_t window() const { return shuffle_ ? window_ : 0; }

 private:
  std::uint64_t samples_;
  std::uint64_t global_batch_;
  Shard shard_;
  std::uint64_t seed_;
  bool shuffle_;
  bool drop_last_;
  std::uint64_t block_;
  std::uint64_t window_ = 0;
};

}  // namespace ringside::pipeline

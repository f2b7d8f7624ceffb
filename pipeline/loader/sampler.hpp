#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <ringside/loader.hpp>

#include "pipeline/loader/lanes.hpp"
#include "pipeline/loader/permutation.hpp"

namespace ringside::pipeline {

/// One rank's part of one global batch: `size` consecutive places in its epoch's order, from `first`.
struct BatchSpan {
  std::uint64_t epoch = 0;
  std::uint64_t first = 0;
  std::size_t size = 0;
  std::size_t global_size = 0;
};

/// The data's own blocks. Null if it has none, or if the options' block shuffle takes their place.
const Blocks* blocks_in_order(const Dataset& data, const LoaderOptions& options);

/// Decides which samples go where. It has no state, so any batch can be looked up at once.
class Sampler {
 public:
  static constexpr std::size_t kMaxAtOnce = Permutation::kMaxAtOnce;

  /// Both throw unless the options make sense. The blocks, or the data, must outlive it.
  Sampler(std::uint64_t samples, const LoaderOptions& options, const Blocks* blocks = nullptr);
  Sampler(const Dataset& data, const LoaderOptions& options);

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

  /// As `blocks_in_order` gave them.
  [[nodiscard]] const Blocks* blocks() const { return blocks_; }
  /// 0 unless the shuffle is in lanes.
  [[nodiscard]] std::size_t lanes() const { return lanes_ ? lanes_->count() : 0; }
  /// About those of the data's blocks that this rank draws on in batches [first, end), some perhaps twice.
  [[nodiscard]] std::vector<std::size_t> blocks_in(std::uint64_t first, std::uint64_t end) const;

 private:
  [[nodiscard]] std::uint64_t key_of(std::uint64_t epoch) const { return base::mix(base::mix(0, seed_), epoch); }

  std::uint64_t samples_;
  std::uint64_t global_batch_;
  Shard shard_;
  std::uint64_t seed_;
  bool shuffle_;
  bool drop_last_;
  const Blocks* blocks_;
  std::shared_ptr<const Lanes> lanes_;
  std::uint64_t block_;
  std::uint64_t window_ = 0;
};

}  // namespace ringside::pipeline

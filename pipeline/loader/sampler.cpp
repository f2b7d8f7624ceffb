#include "pipeline/loader/sampler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include <ringside/error.hpp>

#include "platform/base/random.hpp"

namespace ringside::pipeline {
namespace {

// A Feistel network permutes the numbers below a power of two. Following it until it lands below `count` permutes
// the numbers below that, with no table to build or to store.
class Permutation {
 public:
  Permutation(std::uint64_t count, std::uint64_t key)
      : count_(count), key_(key), bits_(std::max<std::uint64_t>(kLeastBits, std::bit_width(count - 1))) {}

  std::uint64_t operator()(std::uint64_t place) const {
    do {
      place = once(place);
    } while (place >= count_);
    return place;
  }

  /// The same for each of a few places. Their rounds are independent, so the processor overlaps them.
  void apply(std::span<std::uint64_t> places) const {
    std::array<std::uint64_t, Sampler::kMaxAtOnce> values{};
    std::array<std::size_t, Sampler::kMaxAtOnce> owners{};
    std::copy(places.begin(), places.end(), values.begin());
    std::iota(owners.begin(), owners.end(), 0);
    for (std::size_t left = places.size(); left > 0;) {
      for (int round = 0; round < kRounds; ++round) {
        for (std::size_t i = 0; i < left; ++i) values[i] = step(values[i], round);
      }
      std::size_t kept = 0;
      for (std::size_t i = 0; i < left; ++i) {
        places[owners[i]] = values[kept] = values[i];
        owners[kept] = owners[i];
        kept += values[i] >= count_ ? 1 : 0;
      }
      left = kept;
    }
  }

 private:
  static constexpr int kRounds = 8;
  static constexpr std::uint64_t kLeastBits = 8;  // Narrower networks favour some orders.

  /// With an odd number of bits, the halves take turns at being the longer.
  [[nodiscard]] std::uint64_t step(std::uint64_t place, int round) const {
    const std::uint64_t right_bits = (bits_ + round % 2) / 2;
    const std::uint64_t left_bits = bits_ - right_bits;
    const std::uint64_t right = place & ((std::uint64_t{1} << right_bits) - 1);
    const std::uint64_t noise = base::mix(key_, right * kRounds + round) & ((std::uint64_t{1} << left_bits) - 1);
    return right << left_bits | ((place >> right_bits) ^ noise);
  }

  [[nodiscard]] std::uint64_t once(std::uint64_t place) const {
    for (int round = 0; round < kRounds; ++round) place = step(place, round);
    return place;
  }

  std::uint64_t count_;
  std::uint64_t key_;
  std::uint64_t bits_;
};

}  // namespace

Sampler::Sampler(std::uint64_t samples, const LoaderOptions& options)
    : samples_(samples),
      global_batch_(std::min<std::uint64_t>(options.global_batch, samples)),
      shard_(options.shard),
      seed_(options.seed),
      shuffle_(options.shuffle),
      drop_last_(options.drop_last),
      block_(std::min<std::uint64_t>(options.shuffle_block, samples)) {
  if (samples == 0) throw InputError("the data set has no samples");
  if (options.global_batch == 0) throw InputError("the global batch must be at least 1");
  if (drop_last_ && samples < options.global_batch)
    throw InputError(fmt::format("{} samples do not fill a batch of {}, and a short one is to be dropped", samples,
                                 options.global_batch));
  if (options.shuffle_window == 0) throw InputError("the shuffle window must be at least 1 block");
  if (block_ != 0) window_ = block_ * std::min<std::uint64_t>(options.shuffle_window, samples / block_ + 1);
  if (shard_.rank < 0 || shard_.rank >= shard_.world_size) {
    throw InputError(fmt::format("there is no rank {} in a world of {}", shard_.rank, shard_.world_size));
  }
}

std::size_t Sampler::largest_batch() const { return (global_batch_ - 1) / shard_.world_size + 1; }

BatchSpan Sampler::batch(std::uint64_t number) const {
  const std::uint64_t start = number % batches_per_epoch() * global_batch_;
  const std::uint64_t count = std::min(global_batch_, samples_ - start);
  const std::uint64_t rank = shard_.rank;
  const std::uint64_t each = count / shard_.world_size;
  const std::uint64_t spare = count % shard_.world_size;
  return {.epoch = number / batches_per_epoch(),
          .first = start + rank * each + std::min(rank, spare),
          .size = each + (rank < spare ? 1 : 0),
          .global_size = count};
}

std::uint64_t Sampler::sample(std::uint64_t epoch, std::uint64_t place) const {
  if (!shuffle_) return place;
  const std::uint64_t key = base::mix(base::mix(0, seed_), epoch);
  if (block_ == 0) return Permutation(samples_, key)(place);
  const std::uint64_t start = place / window_ * window_;
  place = start + Permutation(std::min(window_, samples_ - start), base::mix(base::mix(key, 0), start))(place - start);
  const std::uint64_t whole_blocks = samples_ / block_;
  if (place / block_ < whole_blocks) place = Permutation(whole_blocks, key)(place / block_) * block_ + place % block_;
  // Moving the blocks' bounds gives each sample new neighbours, and changes which samples form the short block.
  return (place + base::mix(key, ~std::uint64_t{1}) % samples_) % samples_;
}

void Sampler::samples(std::uint64_t epoch, std::uint64_t first, std::span<std::uint64_t> indices) const {
  std::iota(indices.begin(), indices.end(), first);
  if (shuffle_ && block_ == 0) return Permutation(samples_, base::mix(base::mix(0, seed_), epoch)).apply(indices);
  for (std::uint64_t& index : indices) index = sample(epoch, index);
}

std::uint64_t Sampler::seed_of(std::uint64_t epoch, std::uint64_t index) const {
  return base::mix(base::mix(base::mix(1, seed_), epoch), index);
}

}  // namespace ringside::pipeline

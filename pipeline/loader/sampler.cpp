#include "pipeline/loader/sampler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include <ringside/error.hpp>

#include "pipeline/builtin_dataset.hpp"

namespace ringside::pipeline {

const Blocks* blocks_in_order(const Dataset& data, const LoaderOptions& options) {
  const Blocks* blocks = blocks_of(data);
  return blocks != nullptr && (blocks->is_decoded() || !options.shuffle || options.shuffle_block == 0) ? blocks
                                                                                                       : nullptr;
}

Sampler::Sampler(const Dataset& data, const LoaderOptions& options)
    : Sampler(data.size(), options, blocks_in_order(data, options)) {}

Sampler::Sampler(std::uint64_t samples, const LoaderOptions& options, const Blocks* blocks)
    : samples_(samples),
      global_batch_(std::min<std::uint64_t>(options.global_batch, samples)),
      shard_(options.shard),
      seed_(options.seed),
      shuffle_(options.shuffle),
      drop_last_(options.drop_last),
      blocks_(blocks),
      block_(blocks_ != nullptr ? 0 : std::min<std::uint64_t>(options.shuffle_block, samples)) {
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
  if (blocks_ != nullptr && shuffle_ && blocks_->lanes(options.shuffle_window) != 0)
    lanes_ = std::make_shared<Lanes>(*blocks_, blocks_->lanes(options.shuffle_window), global_batch_);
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
  const std::uint64_t key = key_of(epoch);
  if (lanes_) {
    lanes_->to_samples(key, {&place, 1});
    return place;
  }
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
  if (lanes_) return lanes_->to_samples(key_of(epoch), indices);
  if (shuffle_ && block_ == 0) return Permutation(samples_, key_of(epoch)).apply(indices);
  for (std::uint64_t& index : indices) index = sample(epoch, index);
}

std::vector<std::size_t> Sampler::blocks_in(std::uint64_t first, std::uint64_t end) const {
  std::vector<std::size_t> found;
  const BatchSpan share = batch(0);
  for (std::uint64_t count = 0; first < end; first += count) {
    const std::uint64_t start = first % batches_per_epoch();
    count = std::min(end - first, batches_per_epoch() - start);
    if (lanes_) {
      lanes_->add_blocks(key_of(batch(first).epoch), start, start + count, share.first, share.first + share.size,
                         found);
      continue;
    }
    const std::uint64_t last = shuffle_ ? samples_ - 1 : std::min((start + count) * global_batch_, samples_) - 1;
    for (std::size_t block = blocks_->block_of(shuffle_ ? 0 : start * global_batch_); block <= blocks_->block_of(last);
         ++block)
      found.push_back(block);
  }
  return found;
}

std::uint64_t Sampler::seed_of(std::uint64_t epoch, std::uint64_t index) const {
  return base::mix(base::mix(base::mix(1, seed_), epoch), index);
}

}  // namespace ringside::pipeline

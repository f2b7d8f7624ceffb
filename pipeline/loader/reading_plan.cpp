#include "pipeline/loader/reading_plan.hpp"

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "pipeline/builtin_dataset.hpp"
#include "pipeline/loader/mixing.hpp"
#include "platform/base/units.hpp"

namespace ringside::pipeline {
namespace {

/// So that the disk works while the workers decode. It asks in the order of storage, and only one stretch ahead, since
/// more could push samples out of the page cache before they are read.
void add_sample_reader(std::list<ReadAhead>& threads, const Dataset& data, const Sampler& sampler) {
  constexpr std::uint64_t kLeastSamples = 128;
  constexpr std::uint64_t kMaxSamples = 1U << 16U;
  const std::uint64_t window = sampler.window() / sampler.batch(0).global_size;
  const std::uint64_t stretch = std::clamp<std::uint64_t>(
      std::clamp(window, kLeastSamples / sampler.largest_batch(), kMaxSamples / sampler.largest_batch()), 1,
      sampler.batches_per_epoch());
  std::vector<std::uint64_t> room;
  room.reserve(stretch * sampler.largest_batch());
  threads.emplace_back(stretch, 1, [&, indices = std::move(room)](auto first, auto end, auto& stopping) mutable {
    indices.clear();
    for (std::uint64_t batch = first; batch < end; ++batch) {
      const BatchSpan span = sampler.batch(batch);
      for (std::size_t i = 0; i < span.size; ++i) indices.push_back(sampler.sample(span.epoch, span.first + i));
    }
    std::ranges::sort(indices);
    return std::ranges::all_of(indices, [&](std::uint64_t index) {
      try {
        return !stopping && data.read_ahead(index);
      } catch (const InputError&) {
        return true;  // One damaged sample must not hold up the others.
      }
    });
  });
}

/// The blocks that a loader draws on at one time.
struct Window {
  Window(const Blocks& all, const Sampler& sampler, const LoaderOptions& options, int local_ranks)
      : is_whole(options.shuffle && sampler.lanes() == 0),
        lanes(static_cast<double>(is_whole ? all.count() : std::max<std::size_t>(sampler.lanes(), 1))) {
    const double block_bytes = all.block_samples() * all.sample_bytes();
    const double hosts_lanes = std::min(lanes, std::ceil(lanes / options.shard.world_size) * local_ranks);
    // Each lane's next block is fetched while it is still in the last.
    hosts_bytes = is_whole ? lanes * block_bytes : 2 * hosts_lanes * block_bytes;
    spare_cache = static_cast<double>(all.cache_bytes.value_or(UINT64_MAX)) - hosts_bytes;
  }

  bool is_whole;
  /// Over all ranks.
  double lanes;
  double hosts_bytes;
  double spare_cache;
};

}  // namespace

std::list<ReadAhead> start_reading_ahead(const Dataset& data, const Sampler& sampler, const LoaderOptions& options,
                                         int local_ranks) {
  constexpr double kFetchedAhead = 128 << 20U;
  constexpr double kStretchesInABlock = 8;
  std::list<ReadAhead> threads;
  const Blocks* blocks = sampler.blocks();
  const auto window = blocks != nullptr ? std::optional(Window(*blocks, sampler, options, local_ranks)) : std::nullopt;
  if (!window || (window->spare_cache < 0 && !blocks->is_decoded())) {
    add_sample_reader(threads, data, sampler);
    return threads;
  }
  const auto epoch = static_cast<double>(sampler.batches_per_epoch());
  const auto global_batch = static_cast<double>(sampler.batch(0).global_size);
  const double batches_in_a_block = window->lanes * blocks->block_samples() / global_batch;
  const double stretch =
      window->is_whole ? epoch : std::clamp(std::floor(batches_in_a_block / kStretchesInABlock), 1.0, epoch);
  const auto own_batch = static_cast<double>(sampler.largest_batch());

  if (window->spare_cache >= 0) {
    const double bytes = std::min(kFetchedAhead, window->spare_cache / 2 / local_ranks);
    const double lead = std::clamp(bytes / (stretch * own_batch * blocks->sample_bytes()), 1.0, epoch / stretch);
    threads.emplace_back(
        stretch, lead,
        [&sampler, blocks, last = std::set<std::size_t>()](auto first, auto end, auto& stopping) mutable {
          std::set<std::size_t> own;
          for (const std::size_t block : sampler.blocks_in(first, end)) {
            if (own.insert(block).second && !last.contains(block) && !stopping)
              blocks->fetch(block, last.contains(block - 1) || own.contains(block - 1));
          }
          last = std::move(own);
          return true;
        });
  }
  if (!blocks->is_decoded()) return threads;
  // A block waits for its lane's turn, and workers may be as many batches apart as there are slots.
  const double idle = std::ceil(window->lanes / global_batch) + options.depth;
  const auto samples_in = [&](double batches) {
    return window->is_whole ? SIZE_MAX : static_cast<std::size_t>(batches * own_batch);
  };
  blocks->keep_for(samples_in(2 * stretch + idle), samples_in(idle));
  threads.emplace_back(stretch, 1, [&sampler, blocks, once = window->is_whole](auto first, auto end, auto& stopping) {
    for (const std::size_t block : sampler.blocks_in(first, end)) {
      if (!stopping) blocks->decode(block);
    }
    return !once;
  });
  return threads;
}

std::vector<std::string> warnings_on_order(const Dataset& data, const Sampler& sampler, const LoaderOptions& options,
                                           int local_ranks) {
  std::vector<std::string> warnings;
  const Blocks* blocks = sampler.blocks();
  if (blocks == nullptr) return warnings;
  if (options.shuffle && options.shuffle_block != 0)
    warnings.emplace_back("--shuffle-block is not used, since a table's blocks follow its row groups");
  if (const Window window(*blocks, sampler, options, local_ranks); window.spare_cache < 0) {
    warnings.push_back(
        fmt::format("this host's ranks draw on {} of the data at once, which is more than the cache holds, so it is "
                    "fetched in small "
                    "pieces, and slowly: raise RINGSIDE_CACHE_SIZE",
                    base::bytes_text(window.hosts_bytes)));
  }
  const std::optional<std::size_t> classes = data.spec().classes;
  if (sampler.lanes() == 0 || !classes) return warnings;
  if (auto warning = warning_on_mixing(sampler, options, *classes)) warnings.push_back(std::move(*warning));
  return warnings;
}

}  // namespace ringside::pipeline

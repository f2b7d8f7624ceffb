#include "pipeline/loader/mixing.hpp"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "platform/base/units.hpp"

namespace ringside::pipeline {
namespace {

/// How many independent draws of a class a block is worth: 1 if it has one class, and ever more as it is better mixed.
/// It follows from how much more often two samples agree within a block than between blocks, so that neither a stray
/// row nor a dominant class misleads it.
double draws_in_a_block(const Blocks::LabelSample& sample) {
  std::map<std::uint64_t, double> totals;
  double rows = 0;
  double pairs_within = 0;
  double agreeing_within = 0;
  for (const std::vector<std::uint64_t>& labels : sample) {
    std::map<std::uint64_t, double> counts;
    for (const std::uint64_t label : labels) agreeing_within += counts[label]++;
    for (const auto& [label, count] : counts) totals[label] += count;
    const auto size = static_cast<double>(labels.size());
    rows += size;
    pairs_within += size * (size - 1) / 2;
  }
  double agreeing = 0;
  for (const auto& [label, count] : totals) agreeing += count * (count - 1) / 2;
  const double between = (agreeing - agreeing_within) / (rows * (rows - 1) / 2 - pairs_within);
  const double excess = (agreeing_within / pairs_within - between) / (1 - between);
  return excess > 0 ? 1 / excess : INFINITY;
}

}  // namespace

std::optional<std::string> warning_on_mixing(const Sampler& sampler, const LoaderOptions& options,
                                             std::size_t classes) {
  const Blocks& blocks = *sampler.blocks();
  const double each = draws_in_a_block(blocks.some_labels());
  const auto own_lanes = [&](std::size_t window) {
    return std::ceil(static_cast<double>(blocks.lanes(window)) / options.shard.world_size);
  };
  // With three times as many draws as classes, 95% of the classes are among them.
  const auto wanted = static_cast<double>(std::min(std::max<std::size_t>(3 * classes, 16), sampler.largest_batch()));
  std::size_t window = options.shuffle_window;
  while (blocks.lanes(window) != 0 && own_lanes(window) * each < wanted) window *= 2;
  if (window == options.shuffle_window) return std::nullopt;
  const double held = blocks.lanes(window) == 0 ? static_cast<double>(blocks.count()) : 2 * own_lanes(window);
  return fmt::format(
      "the data is sorted by class, and a rank's batch draws on only about {:.0f} runs of one class, so batches are "
      "poorly mixed: raise --shuffle-window from {} to {}, which takes up to {} of {} for each rank, or store the data "
      "shuffled",
      own_lanes(options.shuffle_window) * each, options.shuffle_window, window,
      base::bytes_text(held * blocks.block_samples() * blocks.sample_bytes()),
      blocks.is_decoded() ? "memory" : "the cache");
}

}  // namespace ringside::pipeline

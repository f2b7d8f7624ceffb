#include "pipeline/blocks.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include <ringside/loader.hpp>

#include "platform/base/random.hpp"

namespace ringside::pipeline {
namespace {

constexpr auto kUsualWindow = static_cast<double>(LoaderOptions().shuffle_window);

double power_of_two_below(double value) {
  return static_cast<double>(std::bit_floor(static_cast<std::uint64_t>(value)));
}

std::size_t samples_in(double bytes, double sample_bytes) {
  return static_cast<std::size_t>(std::max(bytes / sample_bytes, 1.0));
}

}  // namespace

Blocks::Blocks(const std::vector<std::size_t>& groups, double sample_bytes, double page_bytes)
    : sample_bytes_(std::max(sample_bytes, 1.0)) {
  const auto samples = static_cast<double>(std::accumulate(groups.begin(), groups.end(), std::size_t{0}));
  const auto largest = static_cast<double>(std::ranges::max(groups));
  // A window has the same memory whatever the groups' size: small ones make more lanes. Large ones make fewer lanes of
  // larger blocks, if there are few of them, or if each lane has to hold large pages. A lane that starts inside a group
  // must first decode its way there, so it should have two groups or more to go through.
  const double group_bytes = samples / static_cast<double>(groups.size()) * sample_bytes_;
  if (largest * sample_bytes_ <= 2 * kUsualBytes) {
    lanes_per_window_ = power_of_two_below(std::clamp(kUsualBytes / group_bytes, 1.0, 1024.0));
  } else {
    const double most = std::min(samples / largest / 2, 2 * kUsualWindow * kUsualBytes / std::max(page_bytes, 1.0));
    lanes_per_window_ = power_of_two_below(std::clamp(most, 2.0, kUsualWindow)) / kUsualWindow;
  }
  const std::size_t usual =
      samples_in(std::max(kUsualBytes / std::min(lanes_per_window_, 1.0), page_bytes), sample_bytes_);
  std::size_t first = 0;
  for (const std::size_t rows : groups) {
    group_starts_.push_back(firsts_.size());
    const std::size_t blocks = std::max<std::size_t>((rows + usual / 2) / usual, 1);
    for (std::size_t row = 0; row < rows; row += (rows + blocks - 1) / blocks) firsts_.push_back(first + row);
    first += rows;
  }
  group_starts_.push_back(firsts_.size());
  firsts_.push_back(first);
}

std::size_t Blocks::block_of(std::size_t sample) const {
  return std::ranges::upper_bound(firsts_, sample) - firsts_.begin() - 1;
}

std::size_t Blocks::group_of(std::size_t block) const {
  return std::ranges::upper_bound(group_starts_, block) - group_starts_.begin() - 1;
}

/// Not evenly spaced, since each file may be sorted by itself.
std::vector<std::size_t> Blocks::sampled_blocks() const {
  constexpr std::size_t kBlocks = 16;
  std::vector<std::size_t> blocks;
  for (std::size_t part = 0; part < kBlocks; ++part) {
    const std::size_t first = part * count() / kBlocks;
    const std::size_t end = (part + 1) * count() / kBlocks;
    if (first < end) blocks.push_back(first + base::mix(0, part) % (end - first));
  }
  return blocks;
}

/// Where epochs meet, two windows are held at once. So data of up to that size is held whole.
std::size_t Blocks::lanes(std::size_t window) const {
  const double lanes = std::max(static_cast<double>(window) * lanes_per_window_, 1.0);
  const double bytes = static_cast<double>(firsts_.back()) * sample_bytes_;
  const bool is_small =
      bytes <= 2 * static_cast<double>(window) * kUsualBytes || 2 * lanes >= static_cast<double>(count());
  return is_small ? 0 : static_cast<std::size_t>(lanes);
}

}  // namespace ringside::pipeline

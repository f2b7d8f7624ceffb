#include "pipeline/loader/lanes.hpp"

#include "pipeline/loader/permutation.hpp"

namespace ringside::pipeline {

Lanes::Lanes(const Blocks& blocks, std::uint64_t lanes, std::uint64_t global_batch)
    : blocks_(blocks),
      batch_(global_batch),
      full_batches_(blocks.first_sample(blocks.count()) / global_batch),
      last_batch_(blocks.first_sample(blocks.count()) % global_batch),
      columns_(std::min(lanes, global_batch)),
      turns_(lanes / columns_) {}

std::shared_ptr<const Lanes::Sequence> Lanes::sequence_for(std::uint64_t key) const {
  const std::lock_guard lock(mutex_);
  for (const auto& known : recent_) {
    if (known && known->key == key) return known;
  }
  const auto sequence = std::make_shared<Sequence>(Sequence{key, {}, {0}});
  const Permutation order(blocks_.groups(), key);
  for (std::size_t place = 0; place < blocks_.groups(); ++place) {
    const std::size_t group = sequence->groups.emplace_back(order(place));
    const std::size_t samples =
        blocks_.first_sample(blocks_.first_block(group + 1)) - blocks_.first_sample(blocks_.first_block(group));
    sequence->starts.push_back(sequence->starts.back() + samples);
  }
  std::shift_right(recent_.begin(), recent_.end(), 1);
  return recent_.front() = sequence;
}

std::size_t Lanes::stored_at(const Sequence& sequence, std::uint64_t place) const {
  const std::size_t at = std::ranges::upper_bound(sequence.starts, place) - sequence.starts.begin() - 1;
  return blocks_.first_sample(blocks_.first_block(sequence.groups[at])) + (place - sequence.starts[at]);
}

std::uint64_t Lanes::lane_start(std::uint64_t column, std::uint64_t turn) const {
  const std::uint64_t start = column_start(column);
  const std::uint64_t length = column_start(column + 1) - start;
  return start + turn * (length / turns_) + std::min(turn, length % turns_);
}

void Lanes::to_samples(std::uint64_t key, std::span<std::uint64_t> places) const {
  const std::shared_ptr<const Sequence> sequence = sequence_for(key);
  for (std::uint64_t& place : places) {
    const std::uint64_t batch = place / batch_;
    const std::uint64_t size = batch < full_batches_ ? batch_ : last_batch_;
    const std::uint64_t column = column_at(place % batch_, size);
    const std::uint64_t taken =
        batch * (edge(column + 1, batch_) - edge(column, batch_)) + place % batch_ - edge(column, size);
    const std::size_t stored = stored_at(*sequence, lane_start(column, taken % turns_) + taken / turns_);
    const std::size_t block = blocks_.block_of(stored);
    const std::size_t first = blocks_.first_sample(block);
    place = first + Permutation(blocks_.first_sample(block + 1) - first, base::mix(key, block))(stored - first);
  }
}

void Lanes::add_blocks(std::uint64_t key, std::uint64_t first_batch, std::uint64_t end_batch, std::uint64_t first,
                       std::uint64_t end, std::vector<std::size_t>& blocks) const {
  if (first == end) return;
  const std::shared_ptr<const Sequence> sequence = sequence_for(key);
  for (std::uint64_t column = column_at(first, batch_); column <= column_at(end - 1, batch_); ++column) {
    const std::uint64_t width = edge(column + 1, batch_) - edge(column, batch_);
    for (std::uint64_t turn = 0; turn < turns_; ++turn) {
      const std::uint64_t start = lane_start(column, turn);
      const std::uint64_t stop =
          std::min(lane_start(column, turn + 1), start + (end_batch * width + turns_ - 1) / turns_);
      for (std::uint64_t place = start + first_batch * width / turns_; place < stop;) {
        const std::size_t stored = stored_at(*sequence, place);
        place += blocks_.first_sample(blocks.emplace_back(blocks_.block_of(stored)) + 1) - stored;
      }
    }
  }
}

}  // namespace ringside::pipeline

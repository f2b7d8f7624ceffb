#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "pipeline/blocks.hpp"

namespace ringside::pipeline {

/// The shuffle of data that comes in blocks.
///
/// In each epoch the groups are put in a random order, and the samples in each block too. That sequence is cut into
/// lanes, and each lane has a fixed part of every global batch, which it fills from its start to its end. So a batch
/// mixes as many places as there are lanes, and only one block of each is needed at a time. A rank's share of a batch
/// is a run of whole lanes, so other ranks need not read its groups, and yet the order does not depend on the ranks.
/// Where there are more lanes than samples in a batch, several take turns at one place.
class Lanes {
 public:
  Lanes(const Blocks& blocks, std::uint64_t lanes, std::uint64_t global_batch);

  [[nodiscard]] std::uint64_t count() const { return columns_ * turns_; }
  /// Replaces places in an epoch with their samples. `key` stands for the seed and the epoch.
  void to_samples(std::uint64_t key, std::span<std::uint64_t> places) const;
  /// Adds about the blocks that places [first, end) of batches [first_batch, end_batch) of an epoch draw on.
  void add_blocks(std::uint64_t key, std::uint64_t first_batch, std::uint64_t end_batch, std::uint64_t first,
                  std::uint64_t end, std::vector<std::size_t>& blocks) const;

 private:
  /// The groups in one epoch's order, and where each starts in the sequence.
  struct Sequence {
    std::uint64_t key = 0;
    std::vector<std::size_t> groups;
    std::vector<std::uint64_t> starts;
  };

  [[nodiscard]] std::shared_ptr<const Sequence> sequence_for(std::uint64_t key) const;
  /// The sample that would be at a place in the sequence, were the blocks not shuffled inside.
  [[nodiscard]] std::size_t stored_at(const Sequence& sequence, std::uint64_t place) const;
  /// A column is the lanes that share some places of each batch. These give its first place in a batch of some size,
  /// the column that has a place, and the column's start in the sequence.
  [[nodiscard]] std::uint64_t edge(std::uint64_t column, std::uint64_t size) const { return column * size / columns_; }
  [[nodiscard]] std::uint64_t column_at(std::uint64_t place, std::uint64_t size) const {
    return ((place + 1) * columns_ - 1) / size;
  }
  [[nodiscard]] std::uint64_t column_start(std::uint64_t column) const {
    return full_batches_ * edge(column, batch_) + edge(column, last_batch_);
  }
  [[nodiscard]] std::uint64_t lane_start(std::uint64_t column, std::uint64_t turn) const;

  const Blocks& blocks_;
  std::uint64_t batch_;
  std::uint64_t full_batches_;
  std::uint64_t last_batch_;
  std::uint64_t columns_;
  std::uint64_t turns_;

  mutable std::mutex mutex_;
  /// Reading runs ahead into later epochs.
  mutable std::array<std::shared_ptr<const Sequence>, 4> recent_;
};

}  // namespace ringside::pipeline

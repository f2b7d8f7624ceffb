#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace ringside::pipeline {

/// How a data set's samples lie together, where one alone is costly to get at: in a table, or in a bucket.
///
/// A group is a run of samples that can only be read from its start, such as a row group. It is cut into blocks of a
/// few megabytes, each of which is fetched and decoded as a whole. All of this depends on the data alone, since the
/// order of the samples follows from it.
class Blocks {
 public:
  static constexpr double kUsualBytes = 4 << 20U;

  /// `groups` has the number of samples in each, which is not 0. A reader of one holds `page_bytes`.
  Blocks(const std::vector<std::size_t>& groups, double sample_bytes, double page_bytes);
  virtual ~Blocks() = default;

  [[nodiscard]] std::size_t count() const { return firsts_.size() - 1; }
  [[nodiscard]] std::size_t groups() const { return group_starts_.size() - 1; }
  /// Both take one past the last too.
  [[nodiscard]] std::size_t first_sample(std::size_t block) const { return firsts_[block]; }
  [[nodiscard]] std::size_t first_block(std::size_t group) const { return group_starts_[group]; }
  [[nodiscard]] std::size_t block_of(std::size_t sample) const;
  [[nodiscard]] std::size_t group_of(std::size_t block) const;
  /// These two are means.
  [[nodiscard]] double sample_bytes() const { return sample_bytes_; }
  [[nodiscard]] double block_samples() const {
    return static_cast<double>(firsts_.back()) / static_cast<double>(count());
  }

  /// How many blocks a shuffle with this window draws on at once. 0 if it may as well draw on all.
  [[nodiscard]] std::size_t lanes(std::size_t window) const;

  /// Starts bringing a block to this host. `follows` says that the one before it has been.
  virtual void fetch(std::size_t block, bool follows) const = 0;
  /// Whether a block has to be decoded, and the next two therefore do anything.
  [[nodiscard]] virtual bool is_decoded() const { return false; }
  virtual void decode(std::size_t /*block*/) const {}
  /// Has a decoded block be kept while at least so many other samples are read: before its first use, and after each.
  virtual void keep_for(std::size_t /*before*/, std::size_t /*after*/) const {}
  /// For a few blocks from all over the data, a number for the class of each of some of their samples. Empty if there
  /// are no classes.
  using LabelSample = std::vector<std::vector<std::uint64_t>>;
  [[nodiscard]] virtual LabelSample some_labels() const = 0;

  /// For data in a bucket, the size of the host's cache.
  std::optional<std::uint64_t> cache_bytes;

 protected:
  /// The blocks for `some_labels`, and the distance between the samples that it takes from one.
  [[nodiscard]] std::vector<std::size_t> sampled_blocks() const;
  [[nodiscard]] std::size_t stride_in(std::size_t block) const {
    return (firsts_[block + 1] - firsts_[block]) / 512 + 1;
  }

 private:
  double sample_bytes_;
  double lanes_per_window_ = 1;
  std::vector<std::size_t> firsts_;
  std::vector<std::size_t> group_starts_;
};

}  // namespace ringside::pipeline

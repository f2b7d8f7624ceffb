#pragma once

#include <list>
#include <map>

#include "pipeline/blocks.hpp"
#include "pipeline/tables/table_labels.hpp"

namespace ringside::pipeline {

/// A table's rows, decoded a block at a time. A block is kept for as long as its rows go on being read.
class TableBlocks final : public Blocks {
 public:
  /// `labels` is null if the rows have none. A sample takes `reads_per_sample` calls of `row`.
  TableBlocks(std::shared_ptr<const Table> table, const TableLabels* labels, std::size_t reads_per_sample);

  struct Row {
    std::shared_ptr<const storage::Rows> rows;
    std::size_t place;

    [[nodiscard]] storage::Cell cell(std::size_t column) const { return rows->cell(column, place); }
  };
  [[nodiscard]] Row row(std::size_t index) const;

  void fetch(std::size_t block, bool follows) const override;
  [[nodiscard]] bool is_decoded() const override { return true; }
  void decode(std::size_t block) const override;
  void keep_for(std::size_t before, std::size_t after) const override;
  [[nodiscard]] LabelSample some_labels() const override;

 private:
  struct Block {
    explicit Block(std::size_t own) : number(own) {}

    std::size_t number;
    /// The count of reads at its last use.
    std::size_t used_at = 0;
    /// Since it was last asked to be decoded.
    bool has_been_read = false;
    /// Guards what follows, and is held while the block is decoded.
    std::mutex mutex;
    std::shared_ptr<const storage::Rows> rows;
    std::exception_ptr damage;
    /// Goes on with the group's next block, which takes it over.
    storage::GroupReader reader;
  };
  using List = std::list<std::shared_ptr<Block>>;
  struct Held {
    /// From the one that was used longest ago.
    List blocks{};
    std::size_t kept_for = 256;
  };

  [[nodiscard]] std::shared_ptr<Block> use(std::size_t block, bool reads) const;
  [[nodiscard]] std::shared_ptr<Block> nearest_before(std::size_t block) const;
  /// The caller holds the block's mutex.
  void fill(Block& block) const;
  [[nodiscard]] storage::GroupReader read_group(std::size_t block, const std::vector<std::size_t>& columns) const;
  [[nodiscard]] std::vector<std::uint64_t> labels_in(std::size_t block, std::size_t column) const;

  std::shared_ptr<const Table> table_;
  std::optional<std::size_t> labels_;
  std::size_t reads_per_sample_;

  mutable std::mutex sampling_;
  mutable LabelSample label_sample_;

  mutable std::mutex mutex_;
  mutable Held unread_;
  mutable Held read_;
  mutable std::map<std::size_t, List::iterator> by_number_;
  mutable std::size_t reads_ = 0;
};

}  // namespace ringside::pipeline

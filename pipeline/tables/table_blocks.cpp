#include "pipeline/tables/table_blocks.hpp"

#include <xxhash.h>

#include <numeric>

#include "platform/base/parallel.hpp"
#include "platform/storage/path.hpp"

namespace ringside::pipeline {
namespace {

std::vector<std::size_t> group_sizes(const Table& table) {
  std::vector<std::size_t> sizes(table.groups().size());
  std::ranges::transform(table.groups(), sizes.begin(), &Table::Group::rows);
  return sizes;
}

/// Over all the groups and columns.
double total_of(const Table& table, std::uint64_t storage::Chunk::*bytes) {
  double total = 0;
  for (const Table::Group& group : table.groups()) {
    for (const storage::Chunk& chunk : group.chunks) total += static_cast<double>(chunk.*bytes);
  }
  return total;
}

}  // namespace

TableBlocks::TableBlocks(std::shared_ptr<const Table> table, const TableLabels* labels, std::size_t reads_per_sample)
    : Blocks(group_sizes(*table), total_of(*table, &storage::Chunk::decoded_bytes) / static_cast<double>(table->size()),
             total_of(*table, &storage::Chunk::page_bytes) / static_cast<double>(table->groups().size())),
      table_(std::move(table)),
      labels_(labels != nullptr ? std::optional(labels->column()) : std::nullopt),

      reads_per_sample_(reads_per_sample) {
  const std::string& path = table_->paths().front();
  if (storage::is_remote(path)) cache_bytes = storage::cache_of(path).bytes;
}

TableBlocks::Row TableBlocks::row(std::size_t index) const {
  const std::shared_ptr<Block> block = use(block_of(index), true);
  const std::lock_guard lock(block->mutex);
  fill(*block);
  if (block->damage) std::rethrow_exception(block->damage);
  return {block->rows, index - first_sample(block->number)};
}

void TableBlocks::decode(std::size_t number) const {
  const std::shared_ptr<Block> block = use(number, false);
  // If a worker is at it already, the next block is the one to get on with.
  if (const std::unique_lock lock(block->mutex, std::try_to_lock); lock) fill(*block);
}

void TableBlocks::fetch(std::size_t block, bool follows) const {
  const Table::Group& group = table_->groups()[group_of(block)];
  const auto share = [&](std::size_t one) {
    return static_cast<double>(first_sample(one) - group.first) / static_cast<double>(group.rows);
  };
  table_->fetch(group, follows ? share(block) : 0, share(block + 1));
}

void TableBlocks::keep_for(std::size_t before, std::size_t after) const {
  const std::lock_guard lock(mutex_);
  unread_.kept_for = std::max(unread_.kept_for, before);
  read_.kept_for = std::max(read_.kept_for, after);
}

std::shared_ptr<TableBlocks::Block> TableBlocks::use(std::size_t number, bool reads) const {
  List stale;  // Before the lock, so that they are freed after it.
  const std::lock_guard lock(mutex_);
  const auto [found, is_new] = by_number_.try_emplace(number);
  if (is_new) found->second = unread_.blocks.insert(unread_.blocks.end(), std::make_shared<Block>(number));
  std::shared_ptr<Block> block = *found->second;
  List& from = block->has_been_read ? read_.blocks : unread_.blocks;
  List& to = reads ? read_.blocks : unread_.blocks;
  to.splice(to.end(), from, found->second);
  block->has_been_read = reads;
  block->used_at = reads_ += reads ? 1 : 0;
  for (Held* held : {&unread_, &read_}) {
    List& blocks = held->blocks;
    while (!blocks.empty() && (reads_ - blocks.front()->used_at) / reads_per_sample_ > held->kept_for) {
      by_number_.erase(blocks.front()->number);
      stale.splice(stale.end(), blocks, blocks.begin());
    }
  }
  return block;
}

/// In the same group. Null if none is held.
std::shared_ptr<TableBlocks::Block> TableBlocks::nearest_before(std::size_t block) const {
  const std::lock_guard lock(mutex_);
  const auto after = by_number_.lower_bound(block);
  if (after == by_number_.begin() || std::prev(after)->first < first_block(group_of(block))) return nullptr;
  return *std::prev(after)->second;
}

void TableBlocks::fill(Block& block) const {
  if (block.rows || block.damage) return;
  const std::size_t group = group_of(block.number);
  std::size_t next = first_block(group);
  storage::GroupReader reader;
  if (const std::shared_ptr<Block> earlier = nearest_before(block.number)) {
    const std::lock_guard lock(earlier->mutex);  // Locks are only ever taken towards the group's start.
    fill(*earlier);
    reader = std::exchange(earlier->reader, {});
    if (reader) next = earlier->number + 1;
  }
  try {
    if (!reader) {
      std::vector<std::size_t> columns(table_->columns().size());
      std::iota(columns.begin(), columns.end(), 0);
      reader = read_group(block.number, columns);
    }
    for (; next < block.number; ++next) reader();
    block.rows = reader();
    if (block.number + 1 < first_block(group + 1)) block.reader = std::move(reader);
  } catch (const InputError&) {
    block.damage = std::current_exception();
  }
}

Blocks::LabelSample TableBlocks::some_labels() const {
  if (!labels_) return {};
  const std::lock_guard lock(sampling_);
  if (!label_sample_.empty()) return label_sample_;
  const std::vector<std::size_t> blocks = sampled_blocks();
  LabelSample sample(blocks.size());
  base::in_parallel(blocks.size(), cache_bytes ? blocks.size() : 1, [&](std::size_t at) {
    try {
      sample[at] = labels_in(blocks[at], *labels_);
    } catch (const InputError&) {  // NOLINT(*-empty-catch): the loader reports it, or skips it, in its turn
    }
  });
  return label_sample_ = std::move(sample);
}

std::vector<std::uint64_t> TableBlocks::labels_in(std::size_t block, std::size_t column) const {
  const storage::GroupReader reader = read_group(block, {column});
  for (std::size_t skipped = first_block(group_of(block)); skipped < block; ++skipped) reader();
  const auto rows = reader();
  std::vector<std::uint64_t> labels;
  for (std::size_t row = 0; row < rows->size(); row += stride_in(block)) {
    const std::string_view label = rows->cell(0, row).bytes;
    labels.push_back(XXH3_64bits(label.data(), label.size()));
  }
  return labels;
}

/// The group that has this block, from its first block on.
storage::GroupReader TableBlocks::read_group(std::size_t block, const std::vector<std::size_t>& columns) const {
  const std::size_t first = first_block(group_of(block));
  return table_->read(table_->groups()[group_of(block)], columns, first_sample(first + 1) - first_sample(first));
}

}  // namespace ringside::pipeline

#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "pipeline/formats/formats.hpp"
#include "pipeline/formats/shard_fields.hpp"
#include "pipeline/labels.hpp"
#include "platform/storage/file.hpp"
#include "platform/storage/indexes.hpp"

namespace ringside::pipeline {

/// What `Origin::left_out` calls the members of a field that is not read.
std::string unused_members(const std::string& field);

/// Where each sample of some WebDataset shards lies. A sample that cannot be used keeps its place, so that it can be
/// listed, or skipped and counted.
class ShardIndex final : public FileSet {
 public:
  ShardIndex(const Paths& paths, const DatasetOptions& options, const storage::Team& team);

  [[nodiscard]] ShardContent content() const { return chooser_.content().value_or(ShardContent::kImages); }
  [[nodiscard]] std::size_t size() const override { return entries_.size(); }
  [[nodiscard]] std::optional<std::size_t> classes() const override {
    return labels_.any() ? std::optional(labels_.classes()) : std::nullopt;
  }
  [[nodiscard]] std::uint64_t index_hash() const override { return hash_; }
  std::int64_t load(std::size_t index, std::string& bytes) const override;
  [[nodiscard]] bool read_ahead(std::size_t index) const override;
  /// Names are not kept, so this reads the member's header again.
  [[nodiscard]] std::string name(std::size_t index) const override;
  [[nodiscard]] std::string place_of(std::size_t index) const override;
  void throw_if_damaged(bool may_skip) const override;
  [[nodiscard]] const Blocks* blocks() const override { return blocks_.get(); }

  /// For shards in a bucket: blocks of `count` samples, each of which lies in the sample of these that `entry_of`
  /// gives.
  [[nodiscard]] std::unique_ptr<const Blocks> make_blocks(
      std::size_t count, const std::function<std::size_t(std::size_t)>& entry_of) const;

  /// The size of a sample's input, once unpacked. Empty if the sample cannot be used.
  [[nodiscard]] std::optional<std::size_t> input_bytes(std::size_t index) const;
  /// As `load`, for up to `count` bytes from `offset`.
  void load_part(std::size_t index, std::size_t offset, std::size_t count, std::string& bytes) const;

 private:
  struct Shard {
    std::string path;
    std::size_t first;
    /// A plain shard is opened for each read, since there may be more than a process can hold open.
    storage::FileVersion version{};
    /// Where a gzipped one starts in the spool.
    std::optional<std::size_t> spooled{};
  };

  /// Where a sample's input lies in its shard, and its label, which is -1 if it has none.
  struct Entry {
    std::uint64_t offset = 0;
    std::uint64_t header_offset = 0;
    std::uint32_t bytes = 0;
    std::int32_t label = -1;
  };

  /// Neighbouring members with one key.
  struct SampleMembers {
    std::string key;
    std::vector<ShardField> fields;
  };

  template <class Use>
  void with_file(std::size_t index, Use use) const;
  void add_shard(const std::string& path, std::string_view file, const storage::FileVersion& version);
  void add_members(std::string_view archive);
  bool is_left_out(const storage::TarMember& member);
  void add_sample(const SampleMembers& sample, std::string_view archive);
  Entry entry_of(const SampleMembers& sample, std::string_view archive);
  std::string_view content_of(const storage::TarMember& member, std::string_view archive);
  void add_problem(const std::string& problem);

  FieldChooser chooser_;
  std::vector<Shard> shards_;
  std::optional<storage::Spool> spool_;
  std::deque<Entry> entries_;  // It grows without holding two copies.
  /// By sample, the unpacked size of each input that is gzipped.
  std::unordered_map<std::size_t, std::uint32_t> packed_;
  /// By sample, why it cannot be used.
  std::map<std::size_t, std::string> problems_;
  /// The first of them after which a shard cannot be read any further.
  std::string first_break_;
  /// The current shard's members, once it has turned out to have a link.
  std::unordered_map<std::string, storage::TarMember> members_;
  std::map<std::string, std::size_t> unused_fields_;
  ClassCounter labels_;
  std::uint64_t hash_ = 0;
  std::unique_ptr<const Blocks> blocks_;
};

/// For shards of arrays, which will be a sample's `field`. With a `bound`, their first axis may vary.
std::shared_ptr<BuiltinDataset> decode_arrays(std::unique_ptr<ShardIndex> shards, const std::string& field,
                                              std::optional<std::size_t> bound);
/// Gives each sample's label as its input.
std::shared_ptr<BuiltinDataset> decode_labels(std::unique_ptr<ShardIndex> shards);
/// A test set has the `training` set's length of sequences.
std::shared_ptr<BuiltinDataset> decode_texts(std::unique_ptr<ShardIndex> shards, const DatasetOptions& options,
                                             const SampleSpec* training);

}  // namespace ringside::pipeline

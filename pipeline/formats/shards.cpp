#include "pipeline/formats/shards.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "pipeline/file_names.hpp"
#include "pipeline/formats/object_blocks.hpp"
#include "pipeline/formats/tar_outline.hpp"
#include "platform/base/bytes.hpp"
#include "platform/storage/gzip.hpp"
#include "platform/storage/mapped_file.hpp"
#include "platform/storage/path.hpp"

namespace ringside::pipeline {

std::string unused_members(const std::string& field) { return "members of the field " + base::excerpt(field); }

ShardIndex::ShardIndex(const Paths& paths, const DatasetOptions& options, const storage::Team& team)
    : chooser_(options) {
  if (storage::is_remote(paths.front())) {
    const std::string label = member_of(options.target);
    storage::for_each_index(
        paths, "outline 1 " + label, team, [&](std::size_t shard) { return outline_of_shard(paths[shard], label); },
        [&](std::size_t shard, const std::string& outline) {
          const storage::File file(paths[shard]);
          add_shard(paths[shard], storage::view_of(shard_from_outline(outline, file.size())), file.version());
        });
  } else {
    for (const std::string& path : paths) {
      const storage::MappedFile file(path);
      add_shard(path, file.bytes(), file.version());
      file.check();
    }
  }
  if (entries_.empty()) throw InputError(fmt::format("{} holds no samples", base::printable(paths.front())));
  if (problems_.size() == entries_.size()) throw InputError(problems_.begin()->second);
  std::vector<std::string> unused;
  for (const auto& [field, count] : unused_fields_) {
    origin.leave_out({unused_members(field), count});
    unused.push_back(base::excerpt(field));
  }
  labels_.describe(origin);
  blocks_ = make_blocks(size(), std::identity());
  if (labels_.any() || content() == ShardContent::kText) return;
  origin.why_no_classes = fmt::format(
      "the samples have no labels: those would be in a cls field, or where --target says, as in --target json:label{}",
      unused.empty() ? "" : fmt::format(" (their other fields: {})", fmt::join(unused, ", ")));
}

std::unique_ptr<const Blocks> ShardIndex::make_blocks(std::size_t count,
                                                      const std::function<std::size_t(std::size_t)>& entry_of) const {
  const auto is_fetched = [](const Shard& shard) { return storage::is_remote(shard.path) && !shard.spooled; };
  if (!std::ranges::all_of(shards_, is_fetched)) return nullptr;
  Paths paths;
  for (const Shard& shard : shards_) paths.push_back(shard.path);
  const auto locate = [this, entry_of](std::size_t sample) {
    std::size_t index = entry_of(sample);
    const Shard& shard = base::holder_of(shards_, index);
    while (index > shard.first && problems_.contains(index)) --index;  // Such a one has no place of its own.
    return ObjectBlocks::Place{static_cast<std::size_t>(&shard - shards_.data()),
                               {entries_[index].offset, entries_[index].bytes}};
  };
  if (!labels_.any()) return std::make_unique<ObjectBlocks>(paths, count, locate);
  return std::make_unique<ObjectBlocks>(paths, count, locate,
                                        [this](std::size_t index) { return entries_[index].label; });
}

/// Calls `use` with the file that holds a sample's shard, and the shard's start in that file.
template <class Use>
void ShardIndex::with_file(std::size_t index, Use use) const {
  const Shard& shard = base::holder_of(shards_, index);
  if (shard.spooled && spool_) return use(spool_->file(), *shard.spooled);
  use(storage::reopen(shard.path, shard.version), 0);
}

std::int64_t ShardIndex::load(std::size_t index, std::string& bytes) const {
  load_part(index, 0, kLargestFile, bytes);
  return entries_[index].label;
}

void ShardIndex::load_part(std::size_t index, std::size_t offset, std::size_t count, std::string& bytes) const {
  if (const auto problem = problems_.find(index); problem != problems_.end()) throw InputError(problem->second);
  const Entry& entry = entries_[index];
  if (labels_.any() && entry.label < 0)
    throw InputError(name(index) + ": it has no cls field, which other samples have");
  const bool packed = packed_.contains(index);
  with_file(index, [&](const storage::File& file, std::size_t start) {
    if (packed) return file.read(start + entry.offset, entry.bytes, bytes);
    file.read(start + entry.offset + offset, std::min<std::size_t>(count, entry.bytes - offset), bytes);
  });
  if (!packed) return;
  const std::size_t limit = std::min(kLargestFile, bytes.size() * storage::kGzipLargestRatio);
  const Buffer unpacked = storage::gunzip(bytes, limit, place_of(index));
  if (unpacked.bytes() == limit)
    throw InputError(name(index) + ": it unpacks to too large a sample: the limit is 1 GiB");
  if (content() == ShardContent::kText && unpacked.bytes() != packed_.at(index))
    throw InputError(name(index) + ": it is several gzip files in one: unpack it");
  bytes = storage::view_of(unpacked).substr(offset, count);
}

std::optional<std::size_t> ShardIndex::input_bytes(std::size_t index) const {
  if (problems_.contains(index)) return std::nullopt;
  const auto packed = packed_.find(index);
  return packed != packed_.end() ? packed->second : entries_[index].bytes;
}

bool ShardIndex::read_ahead(std::size_t index) const {
  const Entry& entry = entries_[index];
  bool cached = true;
  if (entry.bytes != 0)
    with_file(index, [&](const storage::File& file, std::size_t start) {
      cached = file.read_ahead(start + entry.offset, entry.bytes);
    });
  return cached;
}

std::string ShardIndex::name(std::size_t index) const {
  constexpr std::size_t kLongestHeaders = std::size_t{1} << 16U;
  const Entry& entry = entries_[index];
  std::string shard = base::printable(base::holder_of(shards_, index).path);
  if (problems_.contains(index)) return shard;
  std::string headers;
  with_file(index, [&](const storage::File& file, std::size_t start) {
    file.read(start + entry.header_offset, kLongestHeaders + entry.bytes, headers);
  });
  return fmt::format("{} in {}",
                     base::printable(storage::TarReader(headers).next().value_or(storage::TarMember{}).path), shard);
}

std::string ShardIndex::place_of(std::size_t index) const {
  const Shard& shard = base::holder_of(shards_, index);
  return fmt::format("sample {} of {}", index - shard.first, base::printable(shard.path));
}

void ShardIndex::throw_if_damaged(bool may_skip) const {
  if (may_skip && !first_break_.empty()) {
    throw InputError(first_break_ +
                     "; an unknown number of samples after it are lost, so it cannot be skipped: replace "
                     "the shard, or leave it out of --data");
  }
  if (!may_skip && !problems_.empty()) throw InputError(problems_.begin()->second);
}

void ShardIndex::add_shard(const std::string& path, std::string_view file, const storage::FileVersion& version) {
  Shard& shard = shards_.emplace_back(Shard{path, entries_.size(), version});
  Buffer unpacked;
  if (storage::is_gzip(file)) {
    storage::Spool& spool = spool_ ? *spool_ : spool_.emplace();
    const std::size_t start = spool.file().size();
    storage::gunzip_into(spool, path);
    unpacked = spool.file().map(start);
    shard.spooled = start;
  }
  const std::string_view archive = shard.spooled ? storage::view_of(unpacked) : file;
  // Otherwise the kernel would read the content between headers.
  madvise(const_cast<char*>(archive.data()), archive.size(), MADV_RANDOM);
  try {
    add_members(archive);
  } catch (const AmbiguousFields&) {
    throw;
  } catch (const InputError& error) {
    add_problem(error.what());
    if (first_break_.empty()) first_break_ = problems_.rbegin()->second;
  }
  members_.clear();
}

void ShardIndex::add_members(std::string_view archive) {
  constexpr std::size_t kMaxResident = std::size_t{32} << 20U;
  const bool may_release = !storage::is_remote(shards_.back().path) || shards_.back().spooled;
  storage::TarReader reader(archive);
  SampleMembers sample;
  for (std::size_t released = 0; auto member = reader.next();) {
    if (is_left_out(*member)) continue;
    const std::size_t dot = std::min(member->path.find('.', member->path.rfind('/') + 1), member->path.size());
    if (member->path.compare(0, dot, sample.key) != 0) {
      add_sample(sample, archive);
      sample = {member->path.substr(0, dot), {}};
      // The pages of an outline are no file's, and a link may yet lead back to them.
      for (; may_release && released + kMaxResident < member->header_offset; released += kMaxResident) {
        madvise(const_cast<char*>(&archive[released]), kMaxResident, MADV_DONTNEED);
      }
    }
    sample.fields.push_back(
        {base::lower_case(member->path.substr(std::min(dot + 1, member->path.size()))), std::move(*member)});
  }
  add_sample(sample, archive);
}

bool ShardIndex::is_left_out(const storage::TarMember& member) {
  const auto parts = base::split(member.path, '/');
  const bool is_metadata = parts[0].size() >= 4 && parts[0].starts_with("__") && parts[0].ends_with("__");
  if (std::ranges::any_of(parts, [](auto part) { return part != "." && part != ".." && is_hidden(part); })) {
    origin.leave_out({"hidden members of the shards", 1, "", true});
  } else if (is_metadata || is_note_by_name(parts.back())) {
    origin.leave_out({"notes in the shards", 1, member.path});
  } else {
    return false;
  }
  return true;
}

void ShardIndex::add_sample(const SampleMembers& sample, std::string_view archive) {
  if (sample.fields.empty()) return;
  hash_ = XXH3_64bits_withSeed(sample.key.data(), sample.key.size(), hash_);
  const auto describe = [&](const InputError& error) {
    std::vector<std::string> names;
    for (const ShardField& field : sample.fields) names.push_back(base::excerpt(field.name));
    if (names.size() > 8) names = {names[0], names[1], names[2], "..."};
    return fmt::format("the sample '{}' {} (its fields: {})", base::printable(sample.key), error.what(),
                       fmt::join(names, ", "));
  };
  try {
    const Entry entry = entry_of(sample, archive);
    const std::array<std::int64_t, 2> facts{entry.bytes, entry.label};
    hash_ = XXH3_64bits_withSeed(facts.data(), sizeof facts, hash_);
    if (entry.label >= 0) labels_.add(entry.label);
    entries_.push_back(entry);
  } catch (const AmbiguousFields& error) {
    throw AmbiguousFields(fmt::format("{}: {}", base::printable(shards_.back().path), describe(error)));
  } catch (const InputError& error) {
    add_problem(describe(error));
  }
}

ShardIndex::Entry ShardIndex::entry_of(const SampleMembers& sample, std::string_view archive) {
  constexpr std::size_t kMaxFields = 1000;
  constexpr std::size_t kMaxNamesOfUnused = 16;
  if (sample.fields.size() > kMaxFields)
    throw AmbiguousFields(
        fmt::format("has too many fields: the limit is {}, and a sample's name ends at the first dot", kMaxFields));
  for (auto field = sample.fields.begin(); field != sample.fields.end(); ++field) {
    if (std::any_of(sample.fields.begin(), field, [&](const ShardField& other) { return other.name == field->name; }))
      throw InputError("has a field twice");
  }
  const ShardField& input = chooser_.input(sample.fields);
  const ShardField* label = chooser_.label(sample.fields);
  const std::string_view content = content_of(input.member, archive);
  if (content.size() > kLargestFile) throw InputError("is too large: the limit is 1 GiB");
  Entry entry{static_cast<std::uint64_t>(content.data() - archive.data()), input.member.header_offset,
              static_cast<std::uint32_t>(content.size())};
  if (label != nullptr) entry.label = chooser_.read_label(content_of(label->member, archive));
  // Gzip ends with the size of what it holds. Other inputs are not touched, so that only headers come from the disk.
  if (input.name.ends_with(".gz") && content.size() >= 4 && storage::is_gzip(content))
    packed_[entries_.size()] =
        std::min<std::size_t>(base::field<std::uint32_t>(content, content.size() - 4), kLargestFile);
  for (const ShardField& other : sample.fields) {
    if (&other == &input || &other == label) continue;
    const bool is_named = unused_fields_.size() < kMaxNamesOfUnused || unused_fields_.contains(other.name);
    ++unused_fields_[is_named ? other.name : "..."];
  }
  return entry;
}

/// A link, which tar makes of a file that it has stored before, has the content of the member that it leads to.
std::string_view ShardIndex::content_of(const storage::TarMember& member, std::string_view archive) {
  constexpr int kMaxLinks = 40;
  if (member.link.empty()) return member.content;
  const auto normal_path = [](const std::filesystem::path& path) { return path.lexically_normal().string(); };
  if (members_.empty()) {
    for (storage::TarReader reader(archive); auto other = reader.next();) members_[normal_path(other->path)] = *other;
  }
  const storage::TarMember* target = &member;
  for (int links = 0; links < kMaxLinks; ++links) {
    const auto found = members_.find(normal_path(target->link));
    if (found == members_.end()) break;
    target = &found->second;
    if (target->link.empty()) return target->content;
  }
  throw InputError(fmt::format("has a link to {}, which is not in the shard: make it with tar --dereference",
                               base::printable(member.link)));
}

void ShardIndex::add_problem(const std::string& problem) {
  problems_[entries_.size()] = fmt::format("{}: {}", base::printable(shards_.back().path), problem);
  entries_.emplace_back();
}

}  // namespace ringside::pipeline

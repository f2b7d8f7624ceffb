// An outline is its unpacked size and then, packed by zlib, each kept extent's offset, size and bytes.

#include "pipeline/formats/tar_outline.hpp"

#include <sys/mman.h>
#include <zlib.h>

#include "pipeline/formats/shard_fields.hpp"
#include "platform/base/bytes.hpp"
#include "platform/base/host_memory.hpp"
#include "platform/storage/gzip.hpp"

namespace ringside::pipeline {
namespace {

/// Slides along a shard, in a mapping of its whole size that holds only what lies around the reader.
class ShardWalk {
 public:
  explicit ShardWalk(const std::string& path)
      : file_(path), mapping_(base::map_sparse(file_.size())), reader_(bytes()) {}

  [[nodiscard]] std::string_view bytes() const { return storage::view_of(mapping_); }
  [[nodiscard]] std::size_t loaded() const { return loaded_; }

  void load_until(std::size_t end) {
    constexpr std::size_t kStep = std::size_t{2} << 20U;
    while (loaded_ < std::min(end, file_.size())) {
      const std::size_t count = std::min(kStep, file_.size() - loaded_);
      file_.read_on(loaded_, {mapping_.data<char>() + loaded_, count}, 16 * kStep);
      loaded_ += count;
    }
  }

  void release_until(std::size_t end) {
    const std::size_t whole_pages = std::min(end, loaded_) / getpagesize() * getpagesize();
    if (whole_pages < released_ + (std::size_t{4} << 20U)) return;
    madvise(mapping_.data() + released_, whole_pages - released_, MADV_DONTNEED);
    released_ = whole_pages;
  }

  /// Empty at the end, and where the shard is damaged.
  std::optional<storage::TarMember> next() {
    constexpr std::size_t kLongestHeaders = std::size_t{64} << 20U;
    for (std::size_t margin = 256 << 10U; margin <= kLongestHeaders; margin *= 16) {
      load_until(reader_.offset() + margin);
      // What has not been loaded looks like an end or a hole.
      storage::TarReader attempt = reader_;
      try {
        if (auto member = attempt.next()) return reader_ = attempt, member;
      } catch (const InputError&) {  // NOLINT(*-empty-catch): indexing meets it again, and reports it
      }
    }
    return std::nullopt;
  }

 private:
  storage::File file_;
  Buffer mapping_;
  storage::TarReader reader_;
  std::size_t loaded_ = 0;
  std::size_t released_ = 0;
};

void append_number(std::string& text, std::uint64_t number) {
  text.append(reinterpret_cast<const char*>(&number), sizeof number);
}

std::string packed(const std::string& extents) {
  std::string outline;
  append_number(outline, extents.size());
  uLongf size = compressBound(extents.size());
  outline.resize(sizeof(std::uint64_t) + size);
  if (compress2(reinterpret_cast<Bytef*>(&outline[sizeof(std::uint64_t)]), &size,
                reinterpret_cast<const Bytef*>(extents.data()), extents.size(), Z_BEST_SPEED) != Z_OK)
    throw std::bad_alloc();
  outline.resize(sizeof(std::uint64_t) + size);
  return outline;
}

}  // namespace

std::string outline_of_shard(const std::string& path, const std::string& label) {
  constexpr std::size_t kLongestUsualLabel = 64;
  ShardWalk walk(path);
  std::string extents;
  const auto keep = [&](std::size_t first, std::size_t end) {
    walk.load_until(end);
    append_number(extents, first);
    append_number(extents, end - first);
    extents.append(walk.bytes().substr(first, end - first));
  };
  walk.load_until(2);
  if (storage::is_gzip(walk.bytes())) return keep(0, 2), packed(extents);
  std::size_t done = 0;
  while (const std::optional<storage::TarMember> member = walk.next()) {
    const std::size_t start = member->content.data() - walk.bytes().data();
    const std::size_t end = start + member->content.size();
    const std::string name = base::lower_case(member->path);
    const bool is_kept = end - start <= kLongestUsualLabel || (!label.empty() && name.ends_with('.' + label));
    // Gzip starts with its mark, and ends with the size of what it holds.
    const std::size_t ends = name.ends_with(".gz") ? 4 : 0;
    keep(done, is_kept ? end : start + ends);
    done = is_kept ? end : end - ends;
    walk.release_until(done);
  }
  walk.load_until(done + 1);
  keep(done, walk.loaded());
  return packed(extents);
}

Buffer shard_from_outline(const std::string& outline, std::size_t size) {
  uLongf length = base::field<std::uint64_t>(outline, 0);
  std::string extents(length, '\0');
  if (uncompress(reinterpret_cast<Bytef*>(extents.data()), &length,
                 reinterpret_cast<const Bytef*>(&outline[sizeof length]), outline.size() - sizeof length) != Z_OK)
    throw Error("a shard's index cannot be unpacked");
  Buffer shard = base::map_sparse(size);
  for (std::string_view rest = extents; !rest.empty();) {
    const auto first = base::field<std::uint64_t>(rest, 0);
    const auto count = base::field<std::uint64_t>(rest, sizeof first);
    rest.remove_prefix(2 * sizeof first);
    if (first > size || count > std::min(size - first, rest.size())) throw Error("a shard's index does not fit it");
    rest.remove_prefix(rest.copy(shard.data<char>() + first, count));
  }
  return shard;
}

}  // namespace ringside::pipeline

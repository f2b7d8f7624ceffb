#include "platform/storage/remote/object.hpp"

#include <fmt/core.h>

#include "platform/base/text.hpp"
#include "platform/storage/path.hpp"
#include "platform/storage/remote/fetcher.hpp"

namespace ringside::storage {

Object::Object(const std::string& path)
    : path_(real_path(path)), bucket_(&Bucket::of(path)), connection_(bucket_->connection()) {
  const std::optional<ObjectStatus> status = bucket_->known_status(path);
  if (!status || status->is_folder)
    throw InputError(fmt::format("cannot read {}: there is no such object", base::printable(path)));
  status_ = *status;
  region_ = {0, status_.bytes};
}

std::string Object::identity() const {
  return fmt::format("{} {} {} {}", connection_->endpoint, status_.bytes, status_.modified, path_);
}

std::string Object::key_of(Extent piece) const {
  return Cache::key_for(fmt::format("{} {} {}", piece.offset, piece.bytes, identity()));
}

/// Calls `use` with each piece that holds some of the bytes, and with that part of them.
template <class Use>
void Object::for_each_piece(Extent wanted, Use use) const {
  const std::uint64_t end = std::min(wanted.end(), region_.end());
  const std::uint64_t each = piece_bytes(region_.bytes);
  for (std::uint64_t at = std::max(wanted.offset, region_.offset); at < end;) {
    const std::uint64_t start = at - (at - region_.offset) % each;
    const Extent piece{start, std::min(each, region_.end() - start)};
    use(piece, Extent{at, std::min(end, piece.end()) - at});
    at = piece.end();
  }
}

void Object::read(std::uint64_t offset, std::span<char> bytes) const {
  if (offset < region_.offset || offset + bytes.size() > std::min(region_.end(), status_.bytes))
    throw Error(fmt::format("a read of {} goes beyond its end", base::printable(path_)));
  for_each_piece({offset, bytes.size()}, [&](Extent piece, Extent part) {
    const std::span room = bytes.subspan(part.offset - offset, part.bytes);
    const std::string key = key_of(piece);
    if (cache().read(key, part.offset - piece.offset, room)) return;
    const bool is_coming = Fetcher::shared().has(key) || cache().has_draft(key) || cache().has(key);
    obtain(is_coming && cache().can_hold(piece.bytes) ? piece : part, part.offset, room);
  });
}

void Object::fetch(Extent wanted) const {
  for_each_piece(wanted, [&](Extent piece, Extent /*part*/) { request(piece); });
}

bool Object::read_ahead(Extent wanted) const {
  bool cached = true;
  for_each_piece(wanted, [&](Extent piece, Extent part) {
    if (!cache().has(key_of(piece)) && !Fetcher::shared().has(key_of(piece))) cached = request(part) && cached;
  });
  return cached;
}

/// Returns whether the piece is in the cache already.
bool Object::request(Extent piece) const {
  const std::string key = key_of(piece);
  if (cache().has(key)) return true;
  if (!cache().can_hold(piece.bytes)) return false;
  Fetcher::shared().add(key, piece.bytes, [object = *this, piece, key](std::span<char> buffer) {
    std::optional<Cache::Claim> claim = object.cache().claim(key);
    if (!claim || !object.cache().can_hold(piece.bytes)) return;
    object.bucket_->download(object.path_, object.status_, piece.offset, buffer, base::Clock::now());
    claim->commit({buffer.data(), buffer.size()});
  });
  return false;
}

/// Reads from a piece, once this thread or whoever has begun to has fetched it.
void Object::obtain(Extent piece, std::uint64_t offset, std::span<char> bytes) const {
  const base::Clock::time_point start = base::Clock::now();
  const std::string key = key_of(piece);
  while (!cache().read(key, offset - piece.offset, bytes)) {
    if (std::optional<Cache::Claim> claim = cache().claim(key, std::min(Cache::kPatience, storage_timeout() / 2))) {
      std::string whole(piece.bytes, '\0');
      bucket_->download(path_, status_, piece.offset, whole, start);
      claim->commit(whole);
      whole.copy(bytes.data(), bytes.size(), offset - piece.offset);
      return;
    }
    // An entry that can be neither read nor removed would otherwise be waited for without end.
    if (base::Clock::now() - start > 2 * Cache::kPatience)
      return bucket_->download(path_, status_, offset, bytes, start);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

}  // namespace ringside::storage

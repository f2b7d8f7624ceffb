#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string>

#include "platform/storage/extent.hpp"
#include "platform/storage/remote/bucket.hpp"

namespace ringside::storage {

/// One version of an object, read through the host's cache.
///
/// It is fetched in pieces of about `kPieceBytes`, which divide a region evenly: the whole object, or
/// a part that is read by itself, such as a column. A read takes its bytes from those pieces if they have been asked
/// for, by any process. Otherwise it fetches just what it needs, so that scattered reads cost no more than their size.
class Object {
 public:
  static constexpr std::uint64_t kPieceBytes = 4 << 20U;

  /// The size of all but the last of a region's pieces.
  static std::uint64_t piece_bytes(std::uint64_t region_bytes) {
    return region_bytes / std::max<std::uint64_t>((region_bytes + kPieceBytes / 2) / kPieceBytes, 1) + 1;
  }

  /// Throws an `InputError` if there is none at that path.
  explicit Object(const std::string& path);

  [[nodiscard]] const ObjectStatus& status() const { return status_; }
  [[nodiscard]] const Cache& cache() const { return connection_->cache; }
  /// Tells it from every other object and version.
  [[nodiscard]] std::string identity() const;
  void set_region(Extent region) { region_ = region; }

  /// These three take offsets from the object's start. A read must lie within the region.
  void read(std::uint64_t offset, std::span<char> bytes) const;
  /// Has the pieces that hold these bytes fetched in the background.
  void fetch(Extent wanted) const;
  /// Has just these bytes fetched, for a `read` of the same. Returns whether they were in the cache already.
  [[nodiscard]] bool read_ahead(Extent wanted) const;

 private:
  template <class Use>
  void for_each_piece(Extent wanted, Use use) const;
  [[nodiscard]] std::string key_of(Extent piece) const;
  bool request(Extent piece) const;  // NOLINT(*-nodiscard)
  void obtain(Extent piece, std::uint64_t offset, std::span<char> bytes) const;

  std::string path_;
  Bucket* bucket_;
  std::shared_ptr<const Bucket::Connection> connection_;
  ObjectStatus status_;
  Extent region_;
};

}  // namespace ringside::storage

#include "platform/storage/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include <ringside/error.hpp>

#include "platform/base/output_file.hpp"
#include "platform/base/text.hpp"
#include "platform/storage/path.hpp"
#include "platform/storage/remote/object.hpp"
#include "platform/storage/storage_wait.hpp"

namespace ringside::storage {
namespace {

std::int64_t nanoseconds_of(const timespec& time) { return time.tv_sec * std::int64_t{1'000'000'000} + time.tv_nsec; }

}  // namespace

FileVersion::FileVersion(const struct stat& status)
    : bytes(status.st_size),
      inode(status.st_ino),
      modified(nanoseconds_of(status.st_mtim)),
      status_changed(nanoseconds_of(status.st_ctim)) {}

void FileVersion::require_same(const FileVersion& now, const std::string& path) const {
  // Some mounts number a file anew when they please, and a new link to a file changes its status.
  const bool replaced = now.inode != inode && now.status_changed != status_changed;
  if (now.bytes == bytes && now.modified == modified && !replaced) return;
  const char* change = now.bytes < bytes ? "has shrunk" : "has been changed or replaced";
  throw Error(
      fmt::format("{} {} since it was opened: data must stay as it is during a run", base::printable(path), change));
}

File::File(std::string path) : path_(std::move(path)) {
  const StorageWait wait([this] { return base::printable(path_); });
  if (is_remote(path_)) {
    object_ = std::make_shared<Object>(path_);
    version_.bytes = object_->status().bytes;
    version_.modified = object_->status().modified;
    return;
  }
  descriptor_ = base::Descriptor(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!descriptor_.valid() || fstat(descriptor_.get(), &status) != 0) refuse_by_errno();
  if (!S_ISREG(status.st_mode)) refuse("it is not a regular file");
  version_ = FileVersion(status);
}

File::File(std::string path, Extent region) : File(std::move(path)) {
  if (object_) object_->set_region(region);
}

File reopen(const std::string& path, const FileVersion& version, std::optional<Extent> region) {
  try {
    File file = region ? File(path, *region) : File(path);
    version.require_same(file.version(), path);
    return file;
  } catch (const InputError& error) {
    throw Error(error.what());
  }
}

void File::read(std::size_t offset, std::size_t count, std::string& bytes) const {
  bytes.resize(std::min(count, size() - std::min(offset, size())));
  if (!bytes.empty()) read_exactly(offset, bytes);
}

void File::read_on(std::size_t offset, std::span<char> bytes, std::size_t ahead) const {
  // More would push itself out of a small cache.
  if (object_ && object_->cache().limit() / 8 >= Object::kPieceBytes)
    object_->fetch({offset, std::min(bytes.size() + ahead, object_->cache().limit() / 8)});
  read_exactly(offset, bytes);
}

void File::fetch(Extent range) const {
  if (object_) return object_->fetch(range);
  const StorageWait wait([this] { return base::printable(path_); });
  posix_fadvise(descriptor_.get(), static_cast<off_t>(range.offset), static_cast<off_t>(range.bytes),
                POSIX_FADV_WILLNEED);
}

void File::read_exactly(std::size_t offset, std::span<char> bytes) const {
  const StorageWait wait([this] { return base::printable(path_); });
  if (object_) return object_->read(offset, bytes);
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t more = pread(descriptor_.get(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (more < 0 && errno == EINTR) continue;
    if (more < 0) refuse_by_errno();
    if (more == 0) refuse("it has shrunk");
    done += more;
  }
}

bool File::read_ahead(std::size_t offset, std::size_t count) const {
  if (count == 0) return true;
  if (object_) return object_->read_ahead({offset, count});
  const StorageWait wait([this] { return base::printable(path_); });
  char byte = 0;
  const iovec last{&byte, 1};
  if (preadv2(descriptor_.get(), &last, 1, static_cast<off_t>(offset + count - 1), RWF_NOWAIT) == 1) return true;
  posix_fadvise(descriptor_.get(), static_cast<off_t>(offset), static_cast<off_t>(count), POSIX_FADV_WILLNEED);
  return false;
}

Buffer File::map(std::size_t offset) const {
  if (offset >= size()) return {};
  if (object_) return local_copy().map(offset);
  const std::size_t skipped = offset - offset % getpagesize();
  const std::size_t bytes = size() - skipped;
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, descriptor_.get(), static_cast<off_t>(skipped));
  if (start == MAP_FAILED) refuse_by_errno();
  const std::shared_ptr<void> pages(start, [bytes](void* mapped) { munmap(mapped, bytes); });
  return {std::shared_ptr<void>(pages, static_cast<char*>(start) + (offset - skipped)), size() - offset};
}

base::Descriptor File::duplicate() const {
  if (object_) return local_copy().duplicate();
  base::Descriptor copy(fcntl(descriptor_.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy.valid() || lseek(copy.get(), 0, SEEK_SET) != 0) refuse_by_errno();
  return copy;
}

File File::local_copy() const {
  Spool copy;
  std::string piece;
  for (std::size_t at = 0; at < size(); at += piece.size()) {
    piece.resize(std::min(Object::kPieceBytes, size() - at));
    read_on(at, piece, 32 * Object::kPieceBytes);
    copy.append(piece);
  }
  return std::move(copy.file_);
}

void File::refuse(const char* reason) const {
  throw InputError(fmt::format("cannot read {}: {}", base::printable(path_), reason));
}

/// What is this process's fault, or the mount's, must not pass for a damaged sample, which may be skipped.
void File::refuse_by_errno() const {
  const int cause = errno;
  if (cause != EMFILE && cause != ENFILE && cause != ENOMEM && cause != ESTALE && cause != ENOTCONN)
    refuse(std::strerror(cause));
  throw Error(fmt::format("cannot read {}: {}{}", base::printable(path_), std::strerror(cause),
                          cause == EMFILE ? "; raise 'ulimit -n'" : ""));
}

Spool::Spool() {
  std::error_code unset;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(unset);
  file_.path_ = (unset ? "/tmp" : folder) / "ringside-XXXXXX";
  file_.descriptor_ = base::Descriptor(mkostemp(file_.path_.data(), O_CLOEXEC));
  if (!file_.descriptor_.valid()) fail();
  unlink(file_.path_.c_str());
}

void Spool::append(std::string_view bytes) {
  if (!base::write_all(file_.descriptor_.get(), bytes)) fail();
  file_.version_.bytes += bytes.size();
}

void Spool::fail() const {
  throw Error(fmt::format("cannot unpack the data to {}: {}; set TMPDIR, or unpack it yourself", file_.path_,
                          std::strerror(errno)));
}

Buffer map_file(const std::filesystem::path& path) { return File(path).map(); }

}  // namespace ringside::storage

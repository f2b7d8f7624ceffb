// An entry is its bytes, and then a checksum for each chunk of them. The file "usage" has the total of all entries and
// drafts. A kill can only leave that too high, and the next trimming counts afresh.

#include "platform/storage/remote/cache.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <filesystem>
#include <vector>

#include "platform/base/environment.hpp"
#include "platform/base/output_file.hpp"
#include "platform/base/text.hpp"
#include "platform/base/units.hpp"

namespace ringside::storage {
namespace {

constexpr std::uint64_t kChunk = 16 << 10U;
constexpr std::string_view kDraft = ".draft";
constexpr std::string_view kPieceName = "piece-";
constexpr std::string_view kIndexName = "index-";
constexpr const char* kLedger = "usage";

std::uint64_t chunks_in(std::uint64_t bytes, std::uint64_t each = kChunk) { return (bytes + each - 1) / each; }
std::uint64_t space_for(std::uint64_t bytes) { return chunks_in(bytes, 4096) * 4096; }

std::uint64_t checksum_of(std::string_view chunk, std::uint64_t offset, std::uint64_t entry_bytes) {
  return XXH3_64bits_withSeed(chunk.data(), chunk.size(), offset + entry_bytes);
}

/// Of an entry's content, by the size of its file.
std::uint64_t content_bytes(const struct stat& status) {
  const std::uint64_t size = status.st_size;
  return size - std::min(size, sizeof(std::uint64_t) * chunks_in(size, kChunk + sizeof(std::uint64_t)));
}

bool read_exactly(const base::Descriptor& file, void* to, std::uint64_t bytes, std::uint64_t offset) {
  return pread(file.get(), to, bytes, static_cast<off_t>(offset)) == static_cast<ssize_t>(bytes);
}

bool read_checked(const base::Descriptor& file, std::uint64_t size, std::uint64_t offset, std::span<char> bytes) {
  constexpr std::uint64_t kAtOnce = 16;
  thread_local std::vector<char> buffer(kAtOnce * kChunk);
  const std::uint64_t end = offset + bytes.size();
  if (end > size) return false;
  for (std::uint64_t start = offset / kChunk * kChunk; start < end; start += buffer.size()) {
    const std::uint64_t chunks = std::min(kAtOnce, chunks_in(end - start));
    const std::string_view got(buffer.data(), std::min(chunks * kChunk, size - start));
    std::array<std::uint64_t, kAtOnce> sums{};
    if (!read_exactly(file, buffer.data(), got.size(), start) ||
        !read_exactly(file, sums.data(), chunks * sizeof sums[0], size + start / kChunk * sizeof sums[0]))
      return false;
    for (std::uint64_t chunk = 0; chunk < chunks; ++chunk) {
      if (sums[chunk] != checksum_of(got.substr(chunk * kChunk, kChunk), start + chunk * kChunk, size)) return false;
    }
    const std::uint64_t from = std::max(start, offset);
    got.copy(&bytes[from - offset], end - from, from - start);
  }
  return true;
}

/// A larger write has the kernel take huge pages, which a virtual machine may first have to get back from its host.
bool write_in_parts(const base::Descriptor& file, std::string_view bytes) {
  constexpr std::size_t kPart = 256 << 10U;
  for (std::size_t at = 0; at < bytes.size(); at += kPart) {
    if (!base::write_all(file.get(), bytes.substr(at, kPart))) return false;
  }
  return true;
}

bool try_to_lock(const base::Descriptor& file) { return flock(file.get(), LOCK_EX | LOCK_NB) == 0; }

/// Holds the ledger's lock, if that can be had.
class LedgerLock {
 public:
  explicit LedgerLock(base::Descriptor ledger) : ledger_(std::move(ledger)) {
    constexpr base::Seconds kLongestWait{10};  // Its holder may have been stopped.
    for (const base::Backoff backoff; !try_to_lock(ledger_); backoff.pause()) {
      if (errno != EWOULDBLOCK || backoff.waited() > kLongestWait) return;
    }
    is_held_ = true;
  }
  LedgerLock(const LedgerLock&) = delete;
  LedgerLock& operator=(const LedgerLock&) = delete;
  ~LedgerLock() { flock(ledger_.get(), LOCK_UN); }  // A forked child may have the file open too.

  [[nodiscard]] bool is_held() const { return is_held_; }
  [[nodiscard]] const base::Descriptor& ledger() const { return ledger_; }

 private:
  base::Descriptor ledger_;
  bool is_held_ = false;
};

[[noreturn]] void refuse_place(const std::string& path, const char* why) {
  throw InputError(
      fmt::format("cannot keep a cache in {}: {}; name another place in RINGSIDE_CACHE", base::printable(path), why));
}

}  // namespace

std::string Cache::key_for(std::string_view description, bool is_index) {
  const XXH128_hash_t hash = XXH3_128bits(description.data(), description.size());
  return fmt::format("{}{:016x}{:016x}", is_index ? kIndexName : kPieceName, hash.high64, hash.low64);
}

Cache Cache::configured() {
  std::string parent = base::get_variable("RINGSIDE_CACHE").value_or("");
  if (parent.empty()) parent = base::get_variable("TMPDIR").value_or("");
  if (parent.empty()) parent = "/var/tmp";  // Unlike /tmp it is on a disk, and unlike a home folder on this host's.
  base::require_local_output(parent);
  const std::string size = base::get_variable("RINGSIDE_CACHE_SIZE").value_or("");
  if (size.empty()) return {parent, std::nullopt};
  const std::optional<double> limit = base::parse_bytes(size);
  if (!limit || *limit > 1e18)
    throw InputError(fmt::format("RINGSIDE_CACHE_SIZE is '{}', and not a size such as 200GB", base::excerpt(size)));
  return {parent, static_cast<std::uint64_t>(*limit)};
}

Cache::Cache(const std::string& parent, std::optional<std::uint64_t> limit)
    : path_(std::filesystem::absolute(parent) / fmt::format("ringside-{}", geteuid())), folder_(open_folder()) {
  const base::Descriptor ledger = open_entry(kLedger, O_RDWR | O_CREAT);
  if (!ledger.valid() || (!try_to_lock(ledger) && errno != EWOULDBLOCK)) refuse_place(path_, std::strerror(errno));
  flock(ledger.get(), LOCK_UN);
  constexpr std::uint64_t kLargestDefault = 100'000'000'000;
  std::error_code ignored;
  const std::uint64_t space = std::filesystem::space(path_, ignored).available + recorded_usage(ledger);
  limit_ = std::min(limit.value_or(std::min(kLargestDefault, space / 2)), space / 10 * 9);
  make_room(0, nullptr);
}

base::Descriptor Cache::open_folder() const {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path_).parent_path(), ignored);
  if (mkdir(path_.c_str(), S_IRWXU) != 0 && errno != EEXIST) refuse_place(path_, std::strerror(errno));
  base::Descriptor folder(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (!folder.valid() || fstat(folder.get(), &status) != 0)
    refuse_place(
        path_, errno == ENOTDIR || errno == ELOOP ? "it is a link or a file, and not a folder" : std::strerror(errno));
  if (status.st_uid != geteuid()) refuse_place(path_, "it belongs to another user");
  if ((status.st_mode & ACCESSPERMS) != S_IRWXU && fchmod(folder.get(), S_IRWXU) != 0)
    refuse_place(path_, std::strerror(errno));
  return folder;
}

bool Cache::is_called(const base::Descriptor& file, const std::string& name) const {
  struct stat held {};
  struct stat named {};
  return fstat(file.get(), &held) == 0 && fstatat(folder_.get(), name.c_str(), &named, 0) == 0 &&
         held.st_ino == named.st_ino;
}

base::Descriptor Cache::open_entry(const std::string& name, int flags) const {
  return base::Descriptor(openat(folder_.get(), name.c_str(), flags | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR));
}

bool Cache::has(const std::string& key) const { return utimensat(folder_.get(), key.c_str(), nullptr, 0) == 0; }

bool Cache::has_draft(const std::string& key) const {
  return faccessat(folder_.get(), (key + std::string(kDraft)).c_str(), F_OK, 0) == 0;
}

bool Cache::read(const std::string& key, std::uint64_t offset, std::span<char> bytes) const {
  const base::Descriptor file = open_entry(key, O_RDONLY);
  struct stat status {};
  if (!file.valid() || fstat(file.get(), &status) != 0) return false;
  if (status.st_mtime != std::time(nullptr)) futimens(file.get(), nullptr);
  if (status.st_size != 0 && read_checked(file, content_bytes(status), offset, bytes)) return true;
  unlinkat(folder_.get(), key.c_str(), 0);
  return false;
}

std::optional<std::string> Cache::read(const std::string& key) const {
  struct stat status {};
  if (fstatat(folder_.get(), key.c_str(), &status, 0) != 0) return std::nullopt;
  std::string bytes(content_bytes(status), '\0');
  return read(key, 0, bytes) ? std::optional(std::move(bytes)) : std::nullopt;
}

std::optional<Cache::Claim> Cache::claim(const std::string& key, base::Seconds patience) const {
  const std::string name = key + std::string(kDraft);
  base::Descriptor draft = open_entry(name, O_WRONLY | O_CREAT);
  if (!draft.valid() && errno == ENOENT) {  // The folder has been deleted.
    try {
      dup3(open_folder().get(), folder_.get(), O_CLOEXEC);
      draft = open_entry(name, O_WRONLY | O_CREAT);
    } catch (const InputError&) {  // NOLINT(*-empty-catch): there is then no draft
    }
  }
  // Where no draft can be made, as on a full disk, the caller goes on without the cache.
  if (!draft.valid()) return Claim(*this, key, std::move(draft));
  if (!try_to_lock(draft)) {
    struct stat status {};
    if (fstat(draft.get(), &status) != 0 || std::difftime(std::time(nullptr), status.st_mtime) <= patience.count() ||
        !is_called(draft, name) || unlinkat(folder_.get(), name.c_str(), 0) != 0)
      return std::nullopt;
    return claim(key, patience);
  }
  if (!is_called(draft, name)) return std::nullopt;  // Its last holder has renamed or removed it since it was opened.
  futimens(draft.get(), nullptr);
  Claim own(*this, key, std::move(draft));
  if (has(key)) return std::nullopt;
  return own;
}

Cache::Claim::~Claim() {
  if (!draft_.valid()) return;
  const std::string name = key_ + std::string(kDraft);
  if (cache_.is_called(draft_, name)) unlinkat(cache_.folder_.get(), name.c_str(), 0);
  flock(draft_.get(), LOCK_UN);  // A forked child may have the file open too.
}

void Cache::Claim::commit(std::string_view bytes) {
  const std::string name = key_ + std::string(kDraft);
  if (!cache_.can_hold(bytes.size()) || (draft_.valid() && !cache_.is_called(draft_, name))) return;
  std::vector<std::uint64_t> sums;
  for (std::uint64_t at = 0; at < bytes.size(); at += kChunk)
    sums.push_back(checksum_of(bytes.substr(at, kChunk), at, bytes.size()));
  const std::string_view trailer(reinterpret_cast<const char*>(sums.data()), sums.size() * sizeof sums[0]);
  if (draft_.valid() && !cache_.make_room(bytes.size() + trailer.size(), &draft_)) return;
  if (!draft_.valid() || !write_in_parts(draft_, bytes) || !base::write_all(draft_.get(), trailer)) {
    return cache_.rest();
  }
  // A trimming would not count an entry that changed its name meanwhile.
  const LedgerLock lock(cache_.open_entry(kLedger, O_RDWR | O_CREAT));
  if (!lock.is_held()) return cache_.rest();
  if (cache_.is_called(draft_, name)) renameat(cache_.folder_.get(), name.c_str(), cache_.folder_.get(), key_.c_str());
}

void Cache::rest() const {
  constexpr double kRestSeconds = 30;
  unusable_until_ = base::now_seconds() + kRestSeconds;
}

std::uint64_t Cache::recorded_usage(const base::Descriptor& ledger) const {
  std::uint64_t usage = 0;
  return read_exactly(ledger, &usage, sizeof usage, 0) && usage < UINT64_MAX / 2 ? usage : trim_to(UINT64_MAX);
}

/// Counts `bytes` more, and gives the draft that size, so that another process that counts afresh will find them.
bool Cache::make_room(std::uint64_t bytes, const base::Descriptor* draft) const {
  const LedgerLock lock(open_entry(kLedger, O_RDWR | O_CREAT));
  if (!lock.is_held()) {
    rest();
    return false;
  }
  const std::uint64_t more = space_for(bytes);
  std::uint64_t usage = recorded_usage(lock.ledger());
  if (usage + more > limit_) usage = trim_to(limit_ - std::min(limit_, std::max(more, limit_ / 10)));
  const bool fits = usage + more <= limit_;
  usage += fits ? more : 0;
  return pwrite(lock.ledger().get(), &usage, sizeof usage, 0) == sizeof usage && fits &&
         (draft == nullptr || ftruncate(draft->get(), static_cast<off_t>(bytes)) == 0);
}

/// Removes dead processes' drafts, and then entries until at most `target` bytes are left. Returns what is left.
std::uint64_t Cache::trim_to(std::uint64_t target) const {
  struct Entry {
    std::string name;
    std::uint64_t bytes;
    std::pair<std::time_t, long> used;
  };
  std::vector<Entry> entries;
  std::uint64_t total = 0;
  std::uint64_t indexes = 0;
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(path_, ignored)) {
    std::string name = file.path().filename();
    struct stat status {};
    if ((!name.starts_with(kPieceName) && !name.starts_with(kIndexName)) ||
        fstatat(folder_.get(), name.c_str(), &status, 0) != 0)
      continue;
    const std::uint64_t bytes = space_for(status.st_size);
    total += bytes;
    if (name.ends_with(kDraft)) {
      const std::string key = name.substr(0, name.size() - kDraft.size());
      if (claim(key, base::Seconds::max())) total -= bytes;  // A claim that is given up takes its draft with it.
      continue;
    }
    if (name.starts_with(kIndexName)) indexes += bytes;
    entries.push_back({std::move(name), bytes, {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
  }
  std::ranges::sort(entries, {}, [&](const Entry& entry) {
    return std::pair(indexes <= limit_ / 4 && entry.name.starts_with(kIndexName), entry.used);
  });
  for (auto entry = entries.begin(); entry != entries.end() && total > target; ++entry) {
    if (unlinkat(folder_.get(), entry->name.c_str(), 0) == 0 || errno == ENOENT) total -= entry->bytes;
  }
  return total;
}

}  // namespace ringside::storage

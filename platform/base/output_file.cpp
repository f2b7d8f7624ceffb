#include "platform/base/output_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <random>

#include "platform/base/processes.hpp"
#include "platform/base/text.hpp"

namespace ringside::base {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDraftPrefix = ".ringside-";

/// Where a path leads, once links have been followed.
struct Destination {
  fs::path path;
  bool is_stream = false;
  /// Set if it names one of this process's descriptors, as /dev/stdout does.
  std::optional<int> descriptor{};
};

Destination destination_of(const fs::path& given) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  fs::path path = fs::absolute(given, error);
  for (int links = 0; links < kMaxLinks; ++links) {
    const fs::path folder = fs::weakly_canonical(path.parent_path(), error);
    if (folder == fmt::format("/proc/{}/fd", getpid())) return {path, true, parse_integer(path.filename().native())};
    if (!fs::is_symlink(path, error)) break;
    path = folder / fs::read_symlink(path, error);
  }
  const fs::path resolved = fs::weakly_canonical(path, error);
  if (!error) path = resolved.has_filename() ? resolved : resolved.parent_path();
  return {path, fs::is_other(path, error)};
}

/// A new file with a hidden name that cannot be foreseen. It is never opened through a link.
Descriptor create_draft(const fs::path& folder, mode_t mode, fs::path& draft) {
  std::random_device random;
  draft = folder / fmt::format("{}{:08x}{:08x}", kDraftPrefix, random(), random());
  return Descriptor(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
}

std::string mention(const NamedPath& named) { return fmt::format("{} {}", named.role, printable(named.path.native())); }

/// Only trying tells whether a folder takes new files: root may write anywhere, by its permissions.
void require_writable(const NamedPath& output, const fs::path& path) {
  const auto require = [&](bool holds) {
    if (!holds) throw InputError(fmt::format("cannot write {}: {}", mention(output), std::strerror(errno)));
  };
  const bool is_folder = !output.entries.empty();
  struct stat status {};
  const bool exists = stat(path.c_str(), &status) == 0;
  require(exists || errno == ENOENT);
  errno = is_folder ? ENOTDIR : EISDIR;
  require((is_folder || output.path.has_filename()) && (!exists || S_ISDIR(status.st_mode) == is_folder));
  require(!exists || access(path.c_str(), W_OK) == 0);
  fs::path folder = is_folder ? path : path.parent_path();
  while (access(folder.c_str(), F_OK) != 0 && folder.has_relative_path()) folder = folder.parent_path();
  fs::path draft;
  require(create_draft(folder, 0600, draft).valid());
  unlink(draft.c_str());
}

/// The first name on the way from `folder` down to `path`: "." if they are the same, and empty if it is not inside.
std::string entry_towards(const fs::path& path, const fs::path& folder) {
  const fs::path way = path.lexically_relative(folder);
  return way.empty() || *way.begin() == ".." ? "" : way.begin()->string();
}

/// Whether writing `output`, which is at `place`, may change what is at `other`.
bool writes_over(const NamedPath& output, const fs::path& place, const fs::path& other) {
  const std::string entry = entry_towards(other, place);
  if (output.entries.empty()) return !entry.empty();
  return std::any_of(output.entries.begin(), output.entries.end(), [&](auto& own) { return entry.starts_with(own); });
}

bool is_report(const fs::path& file) {
  return file.extension() == ".json" || file.extension() == ".html" || file.extension() == ".csv";
}

void require_not_a_standard_stream(const NamedPath& output, const fs::path& place) {
  std::error_code error;
  // A rank prints through mpirun.
  for (const int process : {getpid(), mpi_daemon_above().value_or(getpid())}) {
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
      if (output.entries.empty() && fs::equivalent(place, fmt::format("/proc/{}/fd/{}", process, stream), error))
        throw InputError(fmt::format("{} is where this run prints: choose another file", mention(output)));
    }
  }
}

fs::path name_for(Ending ending, const fs::path& path, const Log& log) {
  std::error_code error;
  if (ending == Ending::kDone || destination_of(path).is_stream || !fs::exists(path, error)) return path;
  const bool failed = ending == Ending::kFailed;
  fs::path beside = path.parent_path() / fmt::format("{}.{}{}", path.stem().native(), failed ? "failed" : "no-steps",
                                                     path.extension().native());
  log.info(fmt::format("the run has {}, so {} stays as it was, and its result is in {}",
                       failed ? "failed" : "taken no step", printable(path.native()), printable(beside.native())));
  return beside;
}

}  // namespace

void require_local_output(const fs::path& path) {
  if (path.native().find("://") == std::string::npos && !path.native().starts_with("s3:/")) return;
  throw InputError(
      "an output cannot go to a URL, since buckets are only read: name a file or a folder, and upload that");
}

void check_outputs(const std::vector<NamedPath>& outputs, const std::vector<NamedPath>& inputs) {
  std::vector<std::pair<const NamedPath*, fs::path>> places;
  for (const NamedPath& output : outputs) {
    if (output.path.empty()) continue;
    require_local_output(output.path);
    const Destination destination = destination_of(output.path);
    if (destination.is_stream && output.entries.empty()) continue;
    for (const auto& [earlier, place] : places) {
      if (writes_over(output, destination.path, place) || writes_over(*earlier, place, destination.path))
        throw InputError(fmt::format("{} and {} would overwrite each other", mention(*earlier), mention(output)));
    }
    places.emplace_back(&output, destination.path);
  }
  for (const NamedPath& input : places.empty() ? std::vector<NamedPath>() : inputs) {
    if (input.path.empty()) continue;
    const fs::path source = destination_of(input.path).path;
    for (const auto& [output, place] : places) {
      if (writes_over(*output, place, source))
        throw InputError(fmt::format("{} would overwrite {}: choose another place", mention(*output), mention(input)));
      const bool is_harmless = is_report(place) && (!input.holds_classes || place.parent_path() == source);
      if (output->entries.empty() && !is_harmless && !entry_towards(place, source).empty()) {
        throw InputError(
            fmt::format("{} would become a part of {}: choose a place outside it", mention(*output), mention(input)));
      }
    }
  }
  for (const auto& [output, place] : places) {
    require_not_a_standard_stream(*output, place);
    require_writable(*output, place);
  }
}

OutputFile::OutputFile(const fs::path& path) : name_(printable(path.native())) {
  const Destination destination = destination_of(path);
  target_ = destination.path;
  if (destination.is_stream) {
    // The descriptor itself has the stream's position. Opening its name again would start from the top.
    std::fflush(stdout);
    file_ = Descriptor(destination.descriptor ? fcntl(*destination.descriptor, F_DUPFD_CLOEXEC, 0)
                                              : open(target_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    check(file_.valid());
    return;
  }
  std::error_code ignored;
  fs::create_directories(target_.parent_path(), ignored);
  struct stat old {};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  file_ = create_draft(target_.parent_path(), replaces ? 0600 : 0666, draft_);
  check(file_.valid());
  if (!replaces) return;
  // Only root may keep the owner. Where the group cannot be kept, its rights must not pass to another.
  const bool same_group = fchown(file_.get(), old.st_uid, old.st_gid) == 0 || fchown(file_.get(), -1, old.st_gid) == 0;
  fchmod(file_.get(), old.st_mode & (same_group ? 0777U : 0707U));
}

OutputFile::~OutputFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void OutputFile::check(bool succeeded) const {
  if (!succeeded) throw Error(fmt::format("cannot write {}: {}", name_, std::strerror(errno)));
}

void OutputFile::write(std::string_view bytes) { check(write_all(file_.get(), bytes)); }

void OutputFile::sync() {
  if (draft_.empty()) return;
  check(fsync(file_.get()) == 0 || errno == EINVAL);
  posix_fadvise(file_.get(), 0, 0, POSIX_FADV_DONTNEED);  // Leaves the page cache to the training data.
}

void OutputFile::commit() {
  if (draft_.empty()) return;
  sync();
  check(std::rename(draft_.c_str(), target_.c_str()) == 0);
  draft_.clear();
}

bool is_draft(std::string_view name) { return name.starts_with(kDraftPrefix); }

void write_file(const fs::path& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

void write_results(const Results& results, const Log& log) {
  std::vector<std::string> failures;
  const auto write_files = [&](bool streams) {
    for (const auto& [path, text] : results.files) {
      if (path.empty() || destination_of(path).is_stream != streams) continue;
      try {
        write_file(name_for(results.ending, path, log), text);
      } catch (const Error& error) {
        failures.emplace_back(error.what());
      }
    }
  };
  write_files(false);  // First, since a stream may block for as long as its reader likes.
  std::fflush(stdout);
  if (!write_all(STDOUT_FILENO, results.printed))
    failures.push_back(fmt::format("cannot write standard output: {}", std::strerror(errno)));
  write_files(true);
  if (!failures.empty()) throw Error(fmt::format("{}", fmt::join(failures, "; ")));
}

LogFile::LogFile(const fs::path& path) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  // Without blocking, so that a pipe whose reader has stalled cannot hold up training.
  file_ = Descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0666));
  if (!file_.valid())
    throw InputError(fmt::format("cannot write {}: {}", printable(path.native()), std::strerror(errno)));
  if (fs::is_regular_file(path, ignored) && !lock_file(file_))
    throw Error(fmt::format("another job is writing the log {}: give each its own", printable(path.native())));
}

bool LogFile::ends_in_mid_line() const {
  const off_t end = lseek(file_.get(), 0, SEEK_END);
  char last = '\n';
  return end > 0 && pread(file_.get(), &last, 1, end - 1) == 1 && last != '\n';
}

bool LogFile::append(std::string_view records) {
  const off_t end = lseek(file_.get(), 0, SEEK_END);
  while (!records.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(file_.get(), records.data(), records.size()));
    if (written <= 0) break;
    records.remove_prefix(written);
  }
  if (records.empty()) return true;
  const int cause = errno;
  [[maybe_unused]] const int undone = ftruncate(file_.get(), end);
  errno = cause;
  return false;
}

bool lock_file(const Descriptor& file) {
  constexpr int kAttempts = 20;
  // Some file systems have no locks, and that is no reason to stop. A job that was just killed may hold on briefly.
  for (int attempt = 0; flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++attempt) {
    if (attempt == kAttempts) return false;
    usleep(100'000);
  }
  return true;
}

bool write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(file, bytes.data(), bytes.size()));
    if (written > 0) {
      bytes.remove_prefix(written);
    } else if (written < 0 && errno == EAGAIN) {  // Whoever shares the stream has made it non-blocking.
      pollfd room{file, POLLOUT, 0};
      poll(&room, 1, -1);
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace ringside::base

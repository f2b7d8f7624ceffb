#pragma once

// The one way in which Ringside writes a file. `check_outputs` comes first, before any work.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "platform/base/descriptor.hpp"
#include "platform/base/log.hpp"

namespace ringside::base {

/// A file, or a folder of files, that a run will read or write.
struct NamedPath {
  /// What the user knows it as, such as "--save".
  std::string role;
  /// An empty one is not in use.
  std::filesystem::path path;
  /// Set for an output that is a folder: how the names of the run's own entries there start.
  std::vector<std::string> entries{};
  /// Set for an input in which every folder counts as a class.
  bool holds_classes = false;
};

/// Throws an `InputError` for a URL, which would otherwise become a folder of that name on this host.
void require_local_output(const std::filesystem::path& path);

/// Throws an `InputError` if an output cannot be written, or if it would replace an input or another output. Of files,
/// only .json, .html and .csv ones may go inside a folder that is an input. It leaves nothing behind.
void check_outputs(const std::vector<NamedPath>& outputs, const std::vector<NamedPath>& inputs = {});

/// A file that takes its name only once it is whole, so that a failure leaves the old one as it was. It keeps the old
/// one's mode, and links to that stay links. What is not a regular file, such as /dev/stdout, is written as a stream.
class OutputFile {
 public:
  /// Makes the file's folder if need be.
  explicit OutputFile(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  /// Makes sure that all is on disk. Files that belong together are all synced before any is committed.
  void sync();
  void commit();

 private:
  void check(bool succeeded) const;

  std::string name_;
  std::filesystem::path target_;
  /// Empty for a stream, and after `commit`.
  std::filesystem::path draft_;
  Descriptor file_;
};

/// Whether a file has the name that an `OutputFile` has until it is whole.
bool is_draft(std::string_view name);

void write_file(const std::filesystem::path& path, std::string_view bytes);

/// Only a run that is `kDone` replaces a file. Where `report.json` exists, the others write `report.failed.json` or
/// `report.no-steps.json`.
enum class Ending { kDone, kFailed, kNoSteps };

inline Ending ending_for(bool failed, bool took_steps) {
  if (failed) return Ending::kFailed;
  return took_steps ? Ending::kDone : Ending::kNoSteps;
}

/// What a finished run has to show.
struct Results {
  struct File {
    /// An empty one is not wanted.
    std::filesystem::path path;
    std::string text;
  };

  std::vector<File> files{};
  /// For standard output.
  std::string printed{};
  Ending ending = Ending::kDone;
};

/// Writes as many of the results as it can, and then throws if any could not be written.
void write_results(const Results& results, const Log& log = {});

/// A file that grows by whole records, and that no other live process may append to.
class LogFile {
 public:
  explicit LogFile(const std::filesystem::path& path);

  /// Whether the file has text after its last newline, as a killed run may leave.
  [[nodiscard]] bool ends_in_mid_line() const;
  /// All of `records` or, with false and `errno` set, none.
  [[nodiscard]] bool append(std::string_view records);

 private:
  Descriptor file_;
};

/// Takes a lock that ends with the process. False if another process keeps it.
[[nodiscard]] bool lock_file(const Descriptor& file);

/// False, with `errno` set, unless all was written.
[[nodiscard]] bool write_all(int file, std::string_view bytes);

}  // namespace ringside::base

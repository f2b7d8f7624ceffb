#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "platform/base/clock.hpp"
#include "platform/storage/remote/cache.hpp"
#include "platform/storage/remote/s3.hpp"

namespace ringside::storage {

/// How long an outage may last before a read gives up. It holds for the whole process.
void set_storage_timeout(base::Seconds timeout);
base::Seconds storage_timeout();

/// The object and the cause of the latest request that failed, if that was within the last half of the timeout.
std::optional<std::string> recent_failed_request();

/// One bucket: its requests, which are retried, and what is known of its folders. Paths are "s3://BUCKET/KEY". There
/// is one for each bucket that the process has used, and any thread may use it.
class Bucket {
 public:
  static Bucket& of(const std::string& path);

  /// Reads the settings again, and has `status` and `list` ask the server anew.
  void refresh();

  /// Both give what the server said since the last `refresh`.
  std::optional<ObjectStatus> status(const std::string& path);
  std::vector<ListedObject> list(const std::string& folder);
  /// As `status`, but however long ago that was. So an object that has changed since is found out when it is fetched.
  std::optional<ObjectStatus> known_status(const std::string& path);

  /// Throws an `Error`, and never an `InputError`, unless all the bytes came from the object as `status` describes it.
  /// The outage began when the caller started to wait.
  void download(const std::string& path, const ObjectStatus& status, std::uint64_t offset, std::span<char> bytes,
                base::Clock::time_point waiting_since);

  struct Connection {
    Connection(const S3Settings& settings, const std::string& bucket);

    std::string endpoint;
    Cache cache;
    std::unique_ptr<S3Client> client;
  };
  std::shared_ptr<const Connection> connection();

 private:
  class Folder;

  explicit Bucket(std::string name) : name_(std::move(name)) {}

  template <class Request>
  auto retried(const std::string& path, base::Clock::time_point since, Request request);
  base::Seconds note_failure(base::Clock::time_point since, std::string what);
  template <class Look>
  auto settled(const std::string& path, Look look);
  std::shared_ptr<const Folder> listed(const std::string& folder, bool however_old);
  std::shared_ptr<const Folder> fetch_listing(const std::string& folder);

  std::string name_;
  std::atomic<bool> has_answered_ = false;

  std::mutex connecting_;
  std::shared_ptr<const Connection> connection_;

  std::mutex mutex_;
  /// While no request succeeds: when the first of them began, and when the last one failed.
  std::optional<std::pair<base::Clock::time_point, base::Clock::time_point>> outage_;
  std::uint64_t refreshes_ = 0;
  std::map<std::string, std::shared_ptr<const Folder>> folders_;
  /// What was asked about singly: after how many refreshes, and the answer.
  std::map<std::string, std::pair<std::uint64_t, std::optional<ObjectStatus>>> singles_;
  /// By folder, how many of those there have been.
  std::map<std::string, int> asked_in_;
};

}  // namespace ringside::storage

#include "platform/storage/remote/bucket.hpp"

#include <fmt/core.h>

#include <cmath>
#include <random>

#include "platform/base/environment.hpp"
#include "platform/base/text.hpp"
#include "platform/storage/arrow_library.hpp"
#include "platform/storage/storage_wait.hpp"

namespace ringside::storage {
namespace {

// Files are opened by their paths alone, so this state is the process's.
std::atomic<double> timeout_seconds = 600;

struct FailedRequest {
  std::mutex mutex;
  base::Clock::time_point when;
  std::string what;
};

FailedRequest& latest_failure() {
  static auto* failure = new FailedRequest;  // Never freed, since threads that fetch may outlive `main`.
  return *failure;
}

constexpr std::string_view kScheme = "s3://";

/// "BUCKET/KEY". A `std::filesystem::path` may have made one slash of the scheme's two.
std::string bare(const std::string& path) {
  std::string rest;
  for (const std::string_view part : base::words(std::string_view(path).substr(kScheme.size() - 1), "/"))
    rest.append(rest.empty() ? "" : "/").append(part);
  return rest;
}

std::pair<std::string, std::string> folder_and_name(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return {slash == std::string::npos ? "" : path.substr(0, slash), path.substr(slash + 1)};
}

std::string shown(const std::string& path) { return fmt::format("{}{}", kScheme, base::printable(path)); }

/// A random time, whose bound doubles with each failure.
base::Seconds pause_after(int failures) {
  constexpr double kFirst = 0.05;
  constexpr double kLongest = 20;
  thread_local std::minstd_rand random(std::random_device{}());
  const double bound = std::min({std::ldexp(kFirst, std::min(failures, 20)), kLongest, timeout_seconds / 8});
  return base::Seconds(std::uniform_real_distribution(bound / 2, bound)(random));
}

bool is_fresh(const ObjectStatus& status) { return !status.is_folder && status.modified + 1 >= std::time(nullptr); }
bool is_fresh(const std::optional<ObjectStatus>& status) { return status && is_fresh(*status); }
bool is_fresh(const std::vector<ListedObject>& objects) {
  return std::ranges::any_of(objects, [](const ListedObject& object) { return is_fresh(object.status); });
}

}  // namespace

void set_storage_timeout(base::Seconds timeout) { timeout_seconds = timeout.count(); }

base::Seconds storage_timeout() { return base::Seconds(timeout_seconds); }

std::optional<std::string> recent_failed_request() {
  const std::lock_guard lock(latest_failure().mutex);
  if (latest_failure().what.empty() || base::Clock::now() - latest_failure().when > storage_timeout() / 2)
    return std::nullopt;
  return latest_failure().what;
}

/// A listing, sorted, with its names in one block of memory: a bucket may have millions.
class Bucket::Folder {
 public:
  Folder(std::vector<ListedObject> objects, std::uint64_t refreshes) : listed_after(refreshes) {
    // Some tools mark a folder with an empty object of its name. The folder is kept.
    std::ranges::sort(objects, {},
                      [](auto& one) { return std::pair<std::string_view, bool>(one.name, !one.status.is_folder); });
    entries_.reserve(objects.size());
    for (const auto& [name, status] : objects) {
      if (!entries_.empty() && name_of(entries_.back()) == name && status.bytes == 0) continue;
      entries_.push_back({names_.size(), status});
      names_.append(name).push_back('\0');
    }
  }

  [[nodiscard]] bool empty() const { return entries_.empty(); }

  [[nodiscard]] std::optional<ObjectStatus> find(std::string_view name) const {
    const auto found = std::ranges::lower_bound(entries_, name, {}, [&](const Entry& entry) { return name_of(entry); });
    return found != entries_.end() && name_of(*found) == name ? std::optional(found->status) : std::nullopt;
  }

  [[nodiscard]] std::vector<ListedObject> all() const {
    std::vector<ListedObject> objects;
    objects.reserve(entries_.size());
    for (const Entry& entry : entries_) objects.push_back({std::string(name_of(entry)), entry.status});
    return objects;
  }

  const std::uint64_t listed_after;

 private:
  struct Entry {
    std::size_t name_at;
    ObjectStatus status;
  };

  [[nodiscard]] std::string_view name_of(const Entry& entry) const { return &names_[entry.name_at]; }

  std::string names_;
  std::vector<Entry> entries_;
};

Bucket& Bucket::of(const std::string& path) {
  // Never freed, for the same reason as the latest failure.
  static auto& buckets = *new std::map<std::string, std::unique_ptr<Bucket>>;
  static std::mutex mutex;
  const std::string rest = bare(path);
  const std::string name = rest.substr(0, rest.find('/'));
  if (name.empty()) throw InputError("s3:// needs a bucket's name after it");
  const std::lock_guard lock(mutex);
  std::unique_ptr<Bucket>& bucket = buckets[name];
  if (!bucket) bucket.reset(new Bucket(name));
  return *bucket;
}

void Bucket::refresh() {
  const std::scoped_lock lock(connecting_, mutex_);
  connection_ = nullptr;
  outage_.reset();
  asked_in_.clear();
  ++refreshes_;
}

Bucket::Connection::Connection(const S3Settings& settings, const std::string& bucket)
    : endpoint(settings.endpoint), cache(Cache::configured()) {
  std::optional<base::ScopedVariable> source;
  if (!settings.source_profile.empty()) source.emplace("AWS_DEFAULT_PROFILE", settings.source_profile);
  client = arrow_library("reading from s3://").connect(settings, bucket);
}

std::shared_ptr<const Bucket::Connection> Bucket::connection() {
  const std::lock_guard lock(connecting_);
  if (connection_) return connection_;
  S3Settings settings = S3Settings::current();
  settings.stall_seconds = std::clamp(timeout_seconds / 4, 1.0, 10.0);
  return connection_ = std::make_shared<Connection>(settings, name_);
}

/// Returns for how long requests have been failing. One that joins an outage does not sit it out from the start again.
base::Seconds Bucket::note_failure(base::Clock::time_point since, std::string what) {
  constexpr base::Seconds kLongestGap{60};
  const base::Clock::time_point now = base::Clock::now();
  const std::scoped_lock lock(mutex_, latest_failure().mutex);
  latest_failure().when = now;
  latest_failure().what = std::move(what);
  if (!outage_ || now - outage_->second > kLongestGap) outage_.emplace(now, now);
  outage_->second = now;
  return now - std::min(since, outage_->first);
}

template <class Request>
auto Bucket::retried(const std::string& path, base::Clock::time_point since, Request request) {
  constexpr base::Seconds kFirstContact{15};  // A server that has never answered is more likely misspelt than down.
  for (int failures = 0;; ++failures) {
    try {
      auto answer = request(*connection()->client);
      const std::lock_guard lock(mutex_);
      has_answered_ = true;
      outage_.reset();
      return answer;
    } catch (const RequestFailed& error) {
      const base::Seconds waited =
          note_failure(since, fmt::format("{} has failed with: {}", shown(path), error.what()));
      const bool is_known = has_answered_ || !error.is_unanswered;
      const base::Seconds left = std::min(storage_timeout(), is_known ? base::Seconds::max() : kFirstContact) - waited;
      if (left.count() <= 0) {
        throw Error(fmt::format("cannot read {}: requests have failed for {:.0f} s, the last with: {}", shown(path),
                                waited.count(), error.what()));
      }
      std::this_thread::sleep_for(std::min(left, pause_after(failures)));
    }
  }
}

/// An object is known by its size and its time, which is in whole seconds. One that was written just now could be
/// written again within that second, so it is looked at once more when the second is over.
template <class Look>
auto Bucket::settled(const std::string& path, Look look) {
  const StorageWait wait([&] { return shown(path); });
  try {
    auto answer = retried(path, base::Clock::now(), look);
    if (!is_fresh(answer)) return answer;
    std::this_thread::sleep_for(std::chrono::seconds(1));
    return retried(path, base::Clock::now(), look);
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot read {}: {}", shown(path), error.what()));
  }
}

std::shared_ptr<const Bucket::Folder> Bucket::listed(const std::string& folder, bool however_old) {
  const std::lock_guard lock(mutex_);
  const auto found = folders_.find(folder);
  return found != folders_.end() && (however_old || found->second->listed_after == refreshes_) ? found->second
                                                                                               : nullptr;
}

std::shared_ptr<const Bucket::Folder> Bucket::fetch_listing(const std::string& folder) {
  if (auto known = listed(folder, false)) return known;
  std::vector<ListedObject> objects = settled(folder, [&](S3Client& client) { return client.list(folder); });
  const std::lock_guard lock(mutex_);
  return folders_[folder] = std::make_shared<Folder>(std::move(objects), refreshes_);
}

std::vector<ListedObject> Bucket::list(const std::string& folder) { return fetch_listing(bare(folder))->all(); }

std::optional<ObjectStatus> Bucket::status(const std::string& url) {
  constexpr int kWorthListing = 4;
  const std::string path = bare(url);
  const auto [folder, name] = folder_and_name(path);
  if (const auto known = listed(folder, false)) return known->find(name);
  bool lists_folder = false;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = singles_.find(path); found != singles_.end() && found->second.first == refreshes_)
      return found->second.second;
    lists_folder = !folder.empty() && ++asked_in_[folder] == kWorthListing;
  }
  try {
    if (lists_folder) return fetch_listing(folder)->find(name);
    // A folder has to be listed anyway.
    if ((folder.empty() || name.find('.') == std::string::npos) && (!fetch_listing(path)->empty() || folder.empty()))
      return ObjectStatus{.is_folder = true};
  } catch (const InputError&) {
    if (name.find('.') == std::string::npos || folder.empty()) throw;  // Otherwise reading may be allowed all the same.
  }
  const auto answer = settled(path, [&](S3Client& client) { return client.status(path); });
  const std::lock_guard lock(mutex_);
  singles_[path] = {refreshes_, answer};
  return answer;
}

std::optional<ObjectStatus> Bucket::known_status(const std::string& url) {
  const std::string path = bare(url);
  const auto [folder, name] = folder_and_name(path);
  const auto known = listed(folder, true);
  {
    const std::lock_guard lock(mutex_);
    const auto single = singles_.find(path);
    if (single != singles_.end() && (!known || single->second.first > known->listed_after))
      return single->second.second;
  }
  const auto found = known ? known->find(name) : std::nullopt;
  return found ? found : status(url);
}

/// Arrow cannot make a read conditional. But what is the same before and after a read was the same during it.
void Bucket::download(const std::string& url, const ObjectStatus& status, std::uint64_t offset, std::span<char> bytes,
                      base::Clock::time_point waiting_since) {
  const std::string path = bare(url);
  std::optional<ObjectStatus> now;
  try {
    bool has_bytes = false;
    now = retried(path, waiting_since, [&](S3Client& client) {
      try {
        if (!has_bytes) client.read(path, status.bytes, offset, bytes);
        has_bytes = true;
      } catch (const Error&) {
        if (const auto other = client.status(path); other != status) return other;  // That explains the failure.
        throw;
      }
      return client.status(path);
    });
  } catch (const InputError& error) {
    throw Error(fmt::format("cannot read {}: {}", shown(path), error.what()));
  }
  if (now == status) return;
  throw Error(fmt::format("{} has been {} since it was opened: data must stay as it is during a run", shown(path),
                          now ? "changed or replaced" : "removed"));
}

}  // namespace ringside::storage

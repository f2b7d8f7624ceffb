#include <arrow/util/config.h>

#include "platform/storage/arrow/readers.hpp"

#ifdef ARROW_S3

#include <arrow/filesystem/s3fs.h>
#include <arrow/util/thread_pool.h>
#include <unistd.h>

#include <mutex>

#include "platform/base/text.hpp"

namespace ringside::storage {
namespace {

namespace s3 = arrow::fs;

/// Two quick tries more, so that one fault does not make a long listing start again. Longer waits are the caller's.
class QuickRetries final : public s3::S3RetryStrategy {
 public:
  bool ShouldRetry(const AWSErrorDetail& error, std::int64_t retries) override {
    return error.should_retry && retries < 2;
  }
  std::int64_t CalculateDelayBeforeNextRetry(const AWSErrorDetail& /*error*/, std::int64_t retries) override {
    return std::int64_t{25} << retries;
  }
};

/// Arrow says what kind of failure it was only in its message.
void require_answer(const arrow::Status& status) {
  if (status.ok()) return;
  const std::string& message = status.message();
  const auto says = [&](std::initializer_list<const char*> words) {
    return std::ranges::any_of(words, [&](const char* word) { return message.find(word) != std::string::npos; });
  };
  const std::size_t cause = message.find("AWS Error ");
  const std::string why = base::excerpt(message.substr(cause == std::string::npos ? 0 : cause), 400);
  if (says({"Error ACCESS_DENIED", "Error INVALID_ACCESS_KEY_ID", "Error SIGNATURE_DOES_NOT_MATCH",
            "(HTTP status 403)"})) {
    throw InputError(why +
                     " Check the credentials and the profile, and set AWS_NO_SIGN_REQUEST=1 only for a public bucket");
  }
  // Curl's codes are for a certificate that cannot be trusted. A 400 may be a mere RequestTimeout.
  const bool is_final = says({"Error NO_SUCH_", "Error RESOURCE_NOT_FOUND", "Error INVALID_", "(HTTP status 3",
                              "(HTTP status 4", "curlCode: 60,", "curlCode: 77,"}) &&
                        !says({"(HTTP status 408)", "(HTTP status 429)", "ExpiredToken"});
  if (is_final || cause == std::string::npos) throw InputError(why);
  throw RequestFailed(why, says({"NETWORK_CONNECTION"}));
}

template <class Value>
Value answer_of(arrow::Result<Value> result) {
  require_answer(result.status());
  return std::move(result).ValueUnsafe();
}

ObjectStatus status_in(const s3::FileInfo& info) {
  if (info.IsDirectory()) return {.is_folder = true};
  return {false, static_cast<std::uint64_t>(info.size()),
          std::chrono::floor<std::chrono::seconds>(info.mtime()).time_since_epoch().count()};
}

/// Arrow's S3 must be stopped before its statics are destroyed, or the process may crash as it ends. That waits for
/// the requests under way. Exit handlers run from the last to be added, and each kind of request makes more statics, so
/// a handler is added after the first of each kind.
class StopAtExit {
 public:
  explicit StopAtExit(std::once_flag& kind) : kind_(kind) {}
  StopAtExit(const StopAtExit&) = delete;
  StopAtExit& operator=(const StopAtExit&) = delete;
  ~StopAtExit() {
    static const pid_t starter = getpid();
    std::call_once(kind_, [] {
      std::atexit([] {
        if (getpid() == starter) static_cast<void>(s3::EnsureS3Finalized());
      });
    });
  }

 private:
  std::once_flag& kind_;
};

/// Arrow opens as many connections as its pool could have threads. The pool starts them only as they are needed.
arrow::io::IOContext wide_context() {
  constexpr int kConnections = 192;
  static auto* threads = new std::shared_ptr(answer_of(arrow::internal::ThreadPool::MakeEternal(kConnections)));
  return arrow::io::IOContext(pool(), threads->get());
}

s3::S3Options credentials_for(const S3Settings& settings) {
  if (settings.anonymous) return s3::S3Options::Anonymous();
  if (settings.role_arn.empty()) return s3::S3Options::Defaults();
  s3::S3Options options = s3::S3Options::FromAssumeRole(
      settings.role_arn, settings.session_name.empty() ? "ringside" : settings.session_name, settings.external_id);
  // Otherwise the requests would go out unsigned.
  if (options.GetAccessKey().empty()) throw InputError("cannot assume the role " + base::printable(settings.role_arn));
  return options;
}

class ArrowS3 final : public S3Client {
 public:
  ArrowS3(const S3Settings& settings, const std::string& bucket) {
    static std::once_flag kind;
    const StopAtExit stop(kind);
    require_answer(s3::EnsureS3Initialized());
    s3::S3Options options = credentials_for(settings);
    options.region = settings.region;
    if (settings.endpoint.empty()) {
      options.region = s3::ResolveS3BucketRegion(bucket).ValueOr(settings.region);
    } else {
      const std::size_t mark = settings.endpoint.find("://");
      options.scheme = settings.endpoint.substr(0, mark);
      options.endpoint_override = settings.endpoint.substr(mark + 3);
    }
    options.tls_ca_file_path = settings.certificates;
    options.connect_timeout = options.request_timeout = settings.stall_seconds;
    options.retry_strategy = std::make_shared<QuickRetries>();
    files_ = answer_of(s3::S3FileSystem::Make(options, wide_context()));
  }

  std::optional<ObjectStatus> status(const std::string& path) override {
    static std::once_flag kind;
    const StopAtExit stop(kind);
    const s3::FileInfo info = answer_of(files_->GetFileInfo(path));
    return info.type() == s3::FileType::NotFound ? std::nullopt : std::optional(status_in(info));
  }

  std::vector<ListedObject> list(const std::string& folder) override {
    static std::once_flag kind;
    const StopAtExit stop(kind);
    s3::FileSelector selector;
    selector.base_dir = folder;
    selector.allow_not_found = folder.find('/') != std::string::npos;
    std::vector<ListedObject> objects;
    for (const s3::FileInfo& info : answer_of(files_->GetFileInfo(selector))) {
      if (info.path().size() <= folder.size() + 1) throw InputError("a key under it has two slashes in a row");
      objects.push_back({info.path().substr(folder.size() + 1), status_in(info)});
    }
    return objects;
  }

  void read(const std::string& path, std::uint64_t size, std::uint64_t offset, std::span<char> bytes) override {
    static std::once_flag kind;
    const StopAtExit stop(kind);
    s3::FileInfo info(path, s3::FileType::File);
    info.set_size(static_cast<std::int64_t>(size));  // That saves a request.
    const auto count = static_cast<std::int64_t>(bytes.size());
    const auto file = answer_of(files_->OpenInputFile(info));
    if (answer_of(file->ReadAt(static_cast<std::int64_t>(offset), count, bytes.data())) != count)
      throw RequestFailed("the reply was cut short", false);
  }

 private:
  std::shared_ptr<s3::S3FileSystem> files_;
};

}  // namespace

std::unique_ptr<S3Client> connect_to_s3(const S3Settings& settings, const std::string& bucket) {
  return std::make_unique<ArrowS3>(settings, bucket);
}

}  // namespace ringside::storage

#else

namespace ringside::storage {

std::unique_ptr<S3Client> connect_to_s3(const S3Settings& /*settings*/, const std::string& /*bucket*/) {
  throw InputError("the Arrow that Ringside was built with has no S3: scripts/arrow gets one that has");
}

}  // namespace ringside::storage

#endif

#pragma once

// Single requests to S3, which Arrow's plug-in makes.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <ringside/error.hpp>

namespace ringside::storage {

/// How to reach S3. It holds no secret: AWS's library finds those by itself.
struct S3Settings {
  /// Reads the variables and the profile that AWS's own tools read.
  static S3Settings current();

  /// With its scheme. Empty for AWS itself.
  std::string endpoint{};
  std::string region{};
  std::string certificates{};
  bool anonymous = false;
  /// Set if the profile assumes a role. `source_profile` then has the keys that ask for it, unless the host has.
  std::string role_arn{};
  std::string session_name{};
  std::string external_id{};
  std::string source_profile{};
  /// How long a connection may be silent.
  double stall_seconds = 0;
};

/// An object, or a folder.
struct ObjectStatus {
  bool is_folder = false;
  std::uint64_t bytes = 0;
  /// In whole seconds, which is all that S3 keeps.
  std::int64_t modified = 0;

  bool operator==(const ObjectStatus&) const = default;
};

struct ListedObject {
  std::string name;
  ObjectStatus status;
};

/// A request has failed in a way that may pass. One that was refused throws an `InputError`.
class RequestFailed : public Error {
 public:
  RequestFailed(const std::string& message, bool unanswered) : Error(message), is_unanswered(unanswered) {}

  /// The server was not reached, or did not reply.
  bool is_unanswered;
};

/// Paths are "BUCKET/KEY". Any thread may use it.
class S3Client {
 public:
  virtual ~S3Client() = default;

  virtual std::optional<ObjectStatus> status(const std::string& path) = 0;
  /// What lies directly in a folder, in any order.
  virtual std::vector<ListedObject> list(const std::string& folder) = 0;
  /// Fills all of `bytes`, from an object of this size.
  virtual void read(const std::string& path, std::uint64_t size, std::uint64_t offset, std::span<char> bytes) = 0;
};

}  // namespace ringside::storage

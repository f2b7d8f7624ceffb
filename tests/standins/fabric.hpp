#pragma once

// The wires between the stand-in NCCL's ranks: memory that their processes share.

#include <nccl.h>

#include <atomic>
#include <string>
#include <vector>

namespace standin {

constexpr int kMaxRanks = 8;

ncclUniqueId make_fabric();

struct Transfer {
  int peer;
  bool sending;
  char* data;
  std::size_t bytes;
  /// Both ends must say the same: which operation this is, and its count and type.
  std::string signature;
};

class Fabric {
 public:
  /// `identity` is the rank's host and GPU, with a space between.
  Fabric(const ncclUniqueId& id, int rank, int size, const std::string& identity);

  [[nodiscard]] bool everyone_joined() const;
  [[nodiscard]] bool has_duplicate_gpu() const;
  [[nodiscard]] std::string identity(int member) const;
  /// Gives every rank a short text of this one's, once.
  void publish(const std::string& text);
  [[nodiscard]] bool everyone_published() const;
  [[nodiscard]] std::string published(int member) const;
  /// Advances all the transfers together until they are done or `aborted` is set. A send is done only once it has been
  /// received, so it can wait for ever, as in NCCL.
  void run(const std::vector<Transfer>& transfers, const std::atomic<bool>& aborted);

  const int rank;
  const int size;

  struct Shared;

 private:
  Shared* shared_;
};

}  // namespace standin

#pragma once

#include <mpi.h>

#include <atomic>
#include <mutex>
#include <optional>

namespace ringside::collectives {

/// Ringside's own MPI communicator, shared by the control plane and its links. Every call after start-up is
/// non-blocking and made under one lock, so MPI_THREAD_SERIALIZED is enough.
class MpiSession {
 public:
  MpiSession();

  [[nodiscard]] MPI_Comm communicator() const { return communicator_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// Whether Ringside may call MPI while the program does.
  [[nodiscard]] bool is_thread_safe() const { return thread_safe_; }

  /// Makes one MPI call, and throws if it fails.
  template <class Function, class... Arguments>
  void call(const char* name, Function* function, Arguments... arguments) {
    const std::lock_guard lock(mutex_);
    check_usable();
    check(function(arguments...), name);
  }

  /// Both start a transfer, whose memory must last until `test` finds it complete.
  [[nodiscard]] MPI_Request send(const void* data, std::size_t bytes, int to, int tag);
  [[nodiscard]] MPI_Request receive(void* data, std::size_t bytes, int from, int tag);
  /// The status of a message that has arrived and is not yet received, if there is one.
  [[nodiscard]] std::optional<MPI_Status> probe(int from, int tag);
  [[nodiscard]] std::size_t bytes_of(const MPI_Status& message);
  /// Whether a request has completed.
  bool test(MPI_Request& request, MPI_Status* status = MPI_STATUS_IGNORE);

  /// Says that a request is being left unfinished. MPI is not called again, since it might touch freed memory.
  void abandon() { abandoned_ = true; }
  /// Collective.
  void close();

 private:
  void check_usable() const;
  static void check(int status, const char* name);

  std::mutex mutex_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  bool started_here_ = false;
  bool thread_safe_ = false;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace ringside::collectives

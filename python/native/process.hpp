#pragma once

#include <optional>
#include <string>

#include <ringside/context.hpp>

#include "runtime/session/embedding.hpp"

namespace ringside::python {

/// This process as a rank. A loader needs it only to be bound, and the first trainer has it meet the other ranks.
class Process {
 public:
  /// There is one, which lives to the end. Binds the process.
  static Process& start(const ContextOptions& options, bool has_cuda);

  [[nodiscard]] const session::BoundRank& bound() const { return bound_; }
  /// A device of the rank's own kind, or the CPU. Each call opens another.
  [[nodiscard]] Device open_device(bool on_cpu) const;

  /// Starts the session, which ends as the process exits. Collective.
  void join(const std::optional<collectives::KeyValueStore>& store);
  [[nodiscard]] bool has_joined() const { return session_.has_value(); }
  [[nodiscard]] Context& context() const;
  /// The job will fail when the process exits. The first cause is kept.
  void note_failure(const std::string& cause);

 private:
  Process(const ContextOptions& options, bool has_cuda);
  static void leave(int status, void* process);

  ContextOptions options_;
  session::BoundRank bound_;
  std::optional<Session> session_;
  std::string failure_;
  int pid_ = 0;
  /// The program's own, once it has one that is not 0.
  std::atomic<int> status_ = 0;
};

}  // namespace ringside::python

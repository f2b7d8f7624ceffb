#include "collectives/control/mpi/plugin.hpp"

#include <fmt/core.h>

#include <climits>
#include <deque>
#include <numeric>

#include "collectives/control/mpi/mpi_links.hpp"
#include "platform/base/processes.hpp"

namespace ringside::collectives {
namespace {

/// Rank 0 gathers each exchange one rank at a time, so that it can name a rank that stays away, and then broadcasts it.
class MpiControlPlane final : public ControlPlane {
 public:
  MpiControlPlane(std::unique_ptr<MpiSession> session, base::Seconds timeout)
      : ControlPlane(session->rank(), session->size(), timeout), session_(std::move(session)) {
    introduce(base::this_host());
  }

  Links connect(int previous, int next) override { return connect_over_mpi(*session_, previous, next, ++last_tag_); }

  void library_all_reduce(float* data, std::size_t count) override {
    if (count > INT_MAX) throw InputError("MPI_Allreduce takes at most 2^31 - 1 elements");
    session_->call("MPI_Allreduce", MPI_Allreduce, MPI_IN_PLACE, data, static_cast<int>(count), MPI_FLOAT, MPI_SUM,
                   session_->communicator());
  }

  void post(int to, const std::string& message) override {
    if (!session_->is_thread_safe()) return;
    const std::string& bytes = posted_.emplace_back(message);
    MPI_Request request = session_->send(bytes.data(), bytes.size(), to, kPostTag);
    session_->call("MPI_Request_free", MPI_Request_free, &request);
  }

  std::optional<std::string> take_post() override {
    if (!session_->is_thread_safe()) return std::nullopt;
    const auto message = session_->probe(MPI_ANY_SOURCE, kPostTag);
    if (!message) return std::nullopt;
    std::string& bytes = posted_.emplace_back(session_->bytes_of(*message), '\0');
    MPI_Request request = session_->receive(bytes.data(), bytes.size(), message->MPI_SOURCE, kPostTag);
    for (const base::Backoff backoff; !session_->test(request); backoff.pause()) {
      if (backoff.waited() > base::Seconds(0.5)) return std::nullopt;
    }
    return bytes;
  }

  void close() override { session_->close(); }

 private:
  static constexpr int kGatherTag = 0;
  static constexpr int kPostTag = 1;

  /// The clock on one exchange.
  struct Wait {
    const std::string& phase;
    base::Seconds patience;
    base::Backoff backoff{};
  };

  std::vector<std::string> all_gather(const std::string& bytes, const std::string& phase,
                                      base::Seconds patience) override {
    const Wait wait{phase, patience};
    std::vector<int> lengths(size());
    std::string joined;
    if (rank() == 0) {
      std::vector<std::string> parts = collect(wait);
      parts[0] = bytes;
      for (int from = 0; from < size(); ++from) {
        lengths[from] = static_cast<int>(parts[from].size());
        joined += parts[from];
      }
    } else {
      finish(session_->send(bytes.data(), bytes.size(), 0, kGatherTag), 0, wait);
    }
    broadcast(lengths.data(), lengths.size() * sizeof(int), wait);
    joined.resize(std::accumulate(lengths.begin(), lengths.end(), std::size_t{0}));
    broadcast(joined.data(), joined.size(), wait);

    std::vector<std::string> parts;
    for (std::size_t at = 0; const int length : lengths) {
      parts.push_back(joined.substr(at, length));
      at += length;
    }
    return parts;
  }

  /// On rank 0: one message from each other rank.
  std::vector<std::string> collect(const Wait& wait) {
    std::vector<std::string> parts(size());
    for (int from = 1; from < size(); ++from) {
      auto message = session_->probe(from, kGatherTag);
      for (; !message; message = session_->probe(from, kGatherTag)) {
        if (wait.backoff.waited() > wait.patience || is_cancelled()) stop_waiting(missing_from(from), wait);
        wait.backoff.pause();
      }
      parts[from].resize(session_->bytes_of(*message));
      finish(session_->receive(parts[from].data(), parts[from].size(), from, kGatherTag), from, wait);
    }
    return parts;
  }

  std::string missing_from(int first) {
    int others = 0;
    for (int from = first + 1; from < size(); ++from) others += session_->probe(from, kGatherTag) ? 0 : 1;
    return describe_some(first, 1 + others);
  }

  void broadcast(void* data, std::size_t bytes, const Wait& wait) {
    MPI_Request request{};
    session_->call("MPI_Ibcast", MPI_Ibcast, data, static_cast<int>(bytes), MPI_BYTE, 0, session_->communicator(),
                   &request);
    finish(request, rank() == 0 ? -1 : 0, wait);
  }

  /// Waits for a request. `awaited` is the rank to blame for a delay, or negative if that could be any.
  void finish(MPI_Request request, int awaited, const Wait& wait) {
    while (!session_->test(request)) {
      if (wait.backoff.waited() > wait.patience + kLeadersGrace || is_cancelled()) {
        stop_waiting(awaited < 0 ? "the other ranks" : describe(awaited), wait);
      }
      wait.backoff.pause();
    }
  }

  [[noreturn]] void stop_waiting(const std::string& missing, const Wait& wait) {
    try {
      give_up(fmt::format("{}: nothing from {} for {:g} s", wait.phase, missing, wait.patience.count()));
    } catch (const Error&) {
      session_->abandon();
      throw;
    }
  }

  std::unique_ptr<MpiSession> session_;
  int last_tag_ = kPostTag;
  /// Posts are few, and are never waited for, so their bytes stay for good.
  std::deque<std::string> posted_;
};

std::unique_ptr<ControlPlane> join_mpi_job(base::Seconds timeout) {
  return std::make_unique<MpiControlPlane>(std::make_unique<MpiSession>(), timeout);
}

}  // namespace

extern "C" const auto ringside_plugin = kMpiPlugin.entry(join_mpi_job);

}  // namespace ringside::collectives

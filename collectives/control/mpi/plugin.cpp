#include "collectives/control/mpi/plugin.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <deque>
#include <numeric>

#include "collectives/control/mpi/mpi_links.hpp"
#include "platform/base/processes.hpp"

namespace ringside::collectives {
namespace {

class MpiControlPlane final : public ControlPlane {
 public:
  MpiControlPlane(std::unique_ptr<MpiSession> session, base::Seconds timeout)
      : ControlPlane(session->rank(), session->size(), timeout), session_(std::move(session)) {
    introduce(base::this_host());
  }

  Links connect(int previous, int next) override {
    ++last_tag_;
    return {.in = previous < 0 ? nullptr : make_mpi_receiver(*session_, previous, last_tag_),
            .out = next < 0 ? nullptr : make_mpi_sender(*session_, next, last_tag_)};
  }

  void library_all_reduce(float* data, std::size_t count) override {
    if (count > INT_MAX) throw InputError("MPI_Allreduce takes at most 2^31 - 1 elements");
    session_->call("MPI_Allreduce", MPI_Allreduce, MPI_IN_PLACE, data, static_cast<int>(count), MPI_FLOAT, MPI_SUM,
                   session_->communicator());
  }

  void post(int to, const std::string& message) override {
    if (!session_->is_thread_safe()) return;
    const std::string& bytes = posted_.emplace_back(message);
    MPI_Request request{};
    session_->call("MPI_Isend", MPI_Isend, bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, to, kPostTag,
                   session_->communicator(), &request);
    session_->call("MPI_Request_free", MPI_Request_free, &request);
  }

  std::optional<std::string> take_post() override {
    int found = 0;
    MPI_Status status{};
    if (session_->is_thread_safe())
      session_->call("MPI_Iprobe", MPI_Iprobe, MPI_ANY_SOURCE, kPostTag, session_->communicator(), &found, &status);
    if (found == 0) return std::nullopt;
    int length = 0;
    session_->call("MPI_Get_count", MPI_Get_count, &status, MPI_BYTE, &length);
    std::string& bytes = posted_.emplace_back(length, '\0');
    MPI_Request request{};
    session_->call("MPI_Irecv", MPI_Irecv, bytes.data(), length, MPI_BYTE, status.MPI_SOURCE, kPostTag,
                   session_->communicator(), &request);
    for (const base::Backoff backoff; !session_->test(request); backoff.pause()) {
      if (backoff.waited() > base::Seconds(0.5)) return std::nullopt;
    }
    return bytes;
  }

  void close() override { session_->close(); }

 private:
  static constexpr int kGatherTag = 0;
  static constexpr int kPostTag = 1;
  /// Only rank 0 can tell who is missing, so the others give it time to say so.
  static constexpr base::Seconds kLeadersGrace{1};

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
      MPI_Request request{};
      session_->call("MPI_Isend", MPI_Isend, bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, 0, kGatherTag,
                     session_->communicator(), &request);
      finish(request, 0, wait);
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
      MPI_Status status{};
      while (!arrived(from, status)) {
        if (wait.backoff.waited() > wait.patience) stop_waiting(missing_from(from), wait);
        wait.backoff.pause();
      }
      int length = 0;
      session_->call("MPI_Get_count", MPI_Get_count, &status, MPI_BYTE, &length);
      parts[from].resize(length);
      MPI_Request request{};
      session_->call("MPI_Irecv", MPI_Irecv, parts[from].data(), length, MPI_BYTE, from, kGatherTag,
                     session_->communicator(), &request);
      finish(request, from, wait);
    }
    return parts;
  }

  bool arrived(int from, MPI_Status& status) {
    int flag = 0;
    session_->call("MPI_Iprobe", MPI_Iprobe, from, kGatherTag, session_->communicator(), &flag, &status);
    return flag != 0;
  }

  std::string missing_from(int first) {
    int others = 0;
    MPI_Status status{};
    for (int from = first + 1; from < size(); ++from) others += arrived(from, status) ? 0 : 1;
    return describe_some(first, 1 + others);
  }

  void broadcast(void* data, std::size_t bytes, const Wait& wait) {
    MPI_Request request{};
    session_->call("MPI_Ibcast", MPI_Ibcast, data, static_cast<int>(bytes), MPI_BYTE, 0, session_->communicator(),
                   &request);
    finish(request, rank() == 0 ? -1 : 0, wait);
  }

  void finish(MPI_Request& request, int awaited, const Wait& wait) {
    while (!session_->test(request)) {
      if (wait.backoff.waited() > wait.patience + kLeadersGrace) {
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

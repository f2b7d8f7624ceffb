#include "collectives/control/control_plane.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "platform/base/json.hpp"
#include "platform/base/processes.hpp"

namespace ringside::collectives {
namespace {

using nlohmann::json;

class SoloControlPlane final : public ControlPlane {
 public:
  SoloControlPlane() : ControlPlane(0, 1, base::Seconds::max()) { introduce(base::this_host()); }

  Links connect(int /*previous*/, int /*next*/) override { return {}; }

 private:
  std::vector<std::string> all_gather(const std::string& bytes, const std::string& /*phase*/,
                                      base::Seconds /*patience*/) override {
    return {bytes};
  }
};

}  // namespace

std::string ControlPlane::describe(int rank) const {
  return host(rank).empty() ? fmt::format("rank {}", rank) : fmt::format("rank {} on {}", rank, host(rank));
}

std::string ControlPlane::describe_some(int first, std::size_t count) const {
  return count == 1 ? describe(first) : fmt::format("{} and {} more", describe(first), count - 1);
}

std::string ControlPlane::describe_each(const std::vector<int>& ranks) const {
  constexpr std::size_t kNamed = 8;
  std::vector<std::string> names;
  for (std::size_t index = 0; index < std::min(kNamed, ranks.size()); ++index) names.push_back(describe(ranks[index]));
  return fmt::format("{}{}", fmt::join(names, ", "),
                     ranks.size() > kNamed ? fmt::format(" and {} more", ranks.size() - kNamed) : "");
}

void ControlPlane::give_up(const std::string& message) const {
  while (raise_alarm(message)) std::this_thread::sleep_for(std::chrono::seconds(1));
  throw Error(cancelled_ ? "a wait for the other ranks was given up, since the job has failed" : message);
}

void ControlPlane::end_job(const std::string& message) const {
  if (supervisor_ != nullptr) supervisor_->end_job(fmt::format("{}: {}", describe(rank()), message));
}

void ControlPlane::introduce(const std::string& own_host) {
  const auto hosts = exchange("start-up", own_host);
  std::copy(hosts.begin(), hosts.end(), hosts_.begin());
}

std::vector<json> ControlPlane::gather_envelopes(const json& envelope, const std::string& phase,
                                                 base::Seconds patience) {
  // CBOR carries what JSON text cannot: NaN, and file names that are not UTF-8.
  std::string bytes;
  json::to_cbor(envelope, bytes);
  const Waiting waiting(*this);
  std::vector<json> envelopes;
  for (const std::string& theirs : all_gather(bytes, phase, patience)) envelopes.push_back(json::from_cbor(theirs));

  const auto failed =
      std::find_if(envelopes.begin(), envelopes.end(), [](const json& e) { return e.contains("error"); });
  if (failed == envelopes.end()) return envelopes;
  const std::string message = failed->at("error");
  const bool everyone = std::count(envelopes.begin(), envelopes.end(), *failed) == size();
  const int first = static_cast<int>(failed - envelopes.begin());
  shared_failure_ = std::make_exception_ptr(
      SharedFailure(everyone ? message : fmt::format("{}: {}", describe(first), message), failed->at("status")));
  std::rethrow_exception(shared_failure_);
}

std::vector<json> ControlPlane::exchange(const std::string& phase, const json& value) {
  rethrow_shared_failure();
  std::vector<json> envelopes = gather_envelopes({{"phase", phase}, {"value", value}}, phase, timeout_);
  const std::string leading = envelopes.front().at("phase");
  std::vector<json> values;
  for (int rank = 0; rank < size(); ++rank) {
    const std::string theirs = envelopes[rank].at("phase");
    if (theirs != leading) {
      throw SharedFailure(fmt::format("{} has reached '{}' while {} is at '{}': every rank must make the same "
                                      "collective calls",
                                      describe(0), leading, describe(rank), theirs),
                          1);
    }
    values.push_back(std::move(envelopes[rank].at("value")));
  }
  return values;
}

void ControlPlane::share_failure(const std::string& message, int status, base::Seconds patience) {
  gather_envelopes({{"error", message}, {"status", status}}, "failure", patience);
  throw Error(message);  // Not reached: this rank's own envelope makes that throw.
}

std::map<int, int> local_processes(ControlPlane& control) {
  std::error_code unknown;
  const std::string pid_namespace = std::filesystem::read_symlink("/proc/self/ns/pid", unknown);
  const auto all = control.exchange("start-up", {pid_namespace, getpid()});
  std::map<int, int> processes;
  for (int rank = 0; rank < control.size() && !unknown; ++rank) {
    const bool is_here = control.host(rank) == control.host(control.rank()) && all[rank][0] == pid_namespace;
    if (is_here && rank != control.rank()) processes[rank] = all[rank][1];
  }
  return processes;
}

std::unique_ptr<ControlPlane> make_solo_control_plane() { return std::make_unique<SoloControlPlane>(); }

}  // namespace ringside::collectives

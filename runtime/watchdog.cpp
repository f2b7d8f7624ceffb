#include "runtime/watchdog.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "platform/device/storage_wait.hpp"
#include "platform/topology/processes.hpp"

namespace ringside {
namespace {

using namespace std::chrono_literals;
using nlohmann::json;

constexpr Seconds kIdlePoll = 100ms;
constexpr Seconds kBusyPoll = 5ms;
/// How long rank 0 waits for answers, and how long the others wait for rank 0.
constexpr Seconds kInquiry = 1500ms;
constexpr Seconds kLeadersTime = 2500ms;
/// Starting and ending MPI take seconds however short the timeout is.
constexpr Seconds kLifeCycleGrace = 4s;

std::string some_ranks(const Group& group, const std::vector<int>& ranks) {
  constexpr std::size_t kNamed = 8;
  std::vector<std::string> names;
  for (std::size_t index = 0; index < std::min(kNamed, ranks.size()); ++index)
    names.push_back(group.describe(ranks[index]));
  return fmt::format("{}{}", fmt::join(names, ", "),
                     ranks.size() > kNamed ? fmt::format(" and {} more", ranks.size() - kNamed) : "");
}

/// Posting can fail where the network has, and that changes nothing.
void post(Group& group, int to, const json& message) {
  try {
    std::string bytes;
    json::to_cbor(message, bytes);
    group.post(to, bytes);
  } catch (const Error&) {
    return;
  }
}

void post_to_others(Group& group, const json& message) {
  for (int rank = 0; rank < group.size(); ++rank) {
    if (rank != group.rank()) post(group, rank, message);
  }
}

std::optional<std::string> take_post(Group& group) {
  try {
    return group.take_post();
  } catch (const Error&) {
    return std::nullopt;
  }
}

[[noreturn]] void leave(int status) {
  // Not a blocking flush: the program's own thread may be stuck with the stream's lock.
  if (ftrylockfile(stdout) == 0) fflush_unlocked(stdout);
  std::_Exit(status);
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankStatus, where, waiting, failure, status)

Failure diagnose(const Group& group, const std::map<int, RankStatus>& answers, const std::string& complaint) {
  std::vector<int> silent;
  std::vector<int> stuck;
  for (int rank = 0; rank < group.size(); ++rank) {
    const auto answer = answers.find(rank);
    if (answer == answers.end()) {
      silent.push_back(rank);
    } else if (!answer->second.failure.empty()) {
      return {fmt::format("{}: {}", group.describe(rank), answer->second.failure), answer->second.status};
    } else if (!answer->second.waiting) {
      stuck.push_back(rank);
    }
  }
  if (!silent.empty())
    return {fmt::format("no answer from {}: dead, stopped or cut off. {}", some_ranks(group, silent), complaint), 1};
  if (stuck.empty()) return {complaint, 1};
  const std::vector<int> others(stuck.begin() + 1, stuck.end());
  return {
      fmt::format("{} is stuck in {}{}. {}", group.describe(stuck.front()), answers.at(stuck.front()).where,
                  others.empty() ? "" : fmt::format(" (also not waiting for others: {})", some_ranks(group, others)),
                  complaint),
      1};
}

Watchdog::Watchdog(std::shared_ptr<Activity> activity, Seconds timeout, int rank)
    : activity_(std::move(activity)), timeout_(timeout), rank_(rank), thread_([this] { watch(); }) {
  pthread_setname_np(thread_.native_handle(), "watchdog");
}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    dismissed_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Watchdog::join(Group& group) {
  std::error_code ignored;
  const auto all =
      group.exchange("start-up", {std::filesystem::read_symlink("/proc/self/ns/pid", ignored).string(), getpid()});
  const std::lock_guard lock(mutex_);
  for (int back = group.size() - 1; back > 0; --back) {
    const int rank = (group.rank() + group.size() - back) % group.size();
    if (group.host(rank) == group.host(group.rank()) && !ignored && all[rank][0] == all[group.rank()][0])
      neighbour_ = {rank, all[rank][1]};
  }
  group_ = &group;
  if (group.size() > 1 && SignalTrap::is_fatal(SIGTERM)) trap_.emplace(std::initializer_list<int>{SIGTERM});
  group.on_alarm([this](const std::string& message) {
    {
      const std::lock_guard alarm_lock(mutex_);
      if (group_ == nullptr) return false;
      gave_up_ = true;
      const bool has_step = message.starts_with("step ") || activity_->step == 0;
      raise(fmt::format("{}: {}{}", name(), has_step ? "" : fmt::format("step {}: ", activity_->step.load()), message));
    }
    changed_.notify_one();
    return true;
  });
}

void Watchdog::note_failure(const Failure& failure) {
  {
    const std::lock_guard lock(mutex_);
    if (!gave_up_) {
      const bool has_step = failure.message.starts_with("step ") || activity_->step == 0;
      failure_ = {has_step ? failure.message : fmt::format("{}: {}", where(activity_->failed_in), failure.message),
                  failure.status};
      return;
    }
  }
  for (;;) std::this_thread::sleep_for(1h);
}

void Watchdog::withdraw() {
  const std::lock_guard lock(mutex_);
  group_ = nullptr;
  alarm_.reset();
  trap_.reset();
  activity_->enter(Phase::kEnding);
}

std::string Watchdog::name() const {
  return group_ != nullptr ? group_->describe(group_->rank()) : fmt::format("rank {} on {}", rank_, this_host());
}

std::string Watchdog::where(Phase phase) const {
  const std::uint64_t step = activity_->step;
  return step == 0 ? name_of(phase) : fmt::format("step {}, {}", step, name_of(phase));
}

RankStatus Watchdog::status() {
  const Phase phase = activity_->phase;
  // The host cannot tell a GPU that is computing from one that is inside NCCL.
  const bool waiting = gave_up_ || group_->waiting() || (activity_->on_gpu && phase == Phase::kDevice);
  const Failure failure = failure_.value_or(Failure{"", 1});
  const bool starved = phase == Phase::kInput && time_in_phase() > timeout_;
  return {where(phase), waiting && !starved, failure.message, failure.status};
}

void Watchdog::raise(const std::string& complaint) {
  if (!alarm_) alarm_ = Alarm{.complaint = complaint};
}

void Watchdog::watch() {
  std::unique_lock lock(mutex_);
  while (!dismissed_) {
    changed_.wait_for(lock, alarm_ ? kBusyPoll : kIdlePoll);
    if (group_ != nullptr) read_post();
    check_signal();
    check_self();
    if (group_ != nullptr && alarm_) pursue(*alarm_);
  }
}

/// Call this after reading the phase, or a new phase could be given the time of the one before.
Seconds Watchdog::time_in_phase() {
  const Clock::time_point entered = activity_->since;
  if (std::exchange(phase_entered_, entered) != entered) in_phase_ = {};
  return in_phase_.elapsed();
}

void Watchdog::check_self() {
  const Phase phase = activity_->phase;
  const Seconds spent = time_in_phase();
  if (group_ == nullptr) {
    if (spent < timeout_ + kLifeCycleGrace || (phase != Phase::kStartUp && phase != Phase::kEnding)) return;
    print_failure({fmt::format("{}: {} has not finished after {:g} s: another rank is missing or stuck", name(),
                               name_of(phase), timeout_.count()),
                   1});
    leave(failure_ ? failure_->status : 1);
  }
  const bool starved = phase == Phase::kInput && spent > timeout_;
  const auto read = StorageWait::longest(starved ? timeout_ / 2 : timeout_);
  if (starved) {
    raise(fmt::format("{} has had no batch from its loader for {:g} s{}", name(), timeout_.count(),
                      read ? ", which is reading " + read->subject : ""));
  } else if (read) {
    raise(fmt::format("{} has been reading {} for {:g} s", name(), read->subject, timeout_.count()));
  }
  // A launcher may kill this rank within seconds of another's death, long before any deadline.
  if (neighbour_.first >= 0 && kill(neighbour_.second, 0) != 0 && errno == ESRCH) {
    read_post();
    conclude({fmt::format("{} has died. {} was in {}", group_->describe(neighbour_.first), name(),
                          group_->waiting() ? where(phase) + " and its all-reduce" : where(phase)),
              1});
  }
}

void Watchdog::check_signal() {
  if (SignalTrap::caught() != SIGTERM || !trap_ || group_ == nullptr) return;
  const bool deferred = activity_->defers_signals;
  constexpr int kPollsInHalfASecond = 5;
  polls_since_signal_ = group_->waiting() ? polls_since_signal_ + 1 : 0;
  if (group_->rank() < 2 && (deferred ? polls_since_signal_ == kPollsInHalfASecond : group_->waiting())) {
    fmt::print(stderr, "ringside: {} got SIGTERM in {}, while in a collective with the other ranks\n", name(),
               where(activity_->phase));
  }
  if (deferred) return;
  trap_.reset();
  if (SignalTrap::is_fatal(SIGTERM)) kill(getpid(), SIGTERM);
}

void Watchdog::read_post() {
  while (const auto bytes = take_post(*group_)) {
    const json message = json::from_cbor(*bytes);
    if (message.contains("verdict")) leave(message["verdict"]);
    if (message.contains("alarm")) raise(message["alarm"]);
    if (message.contains("answer")) answers_[message["rank"]] = message["answer"];
    if (!message.contains("question")) continue;
    post(*group_, 0, {{"rank", group_->rank()}, {"answer", status()}});
    // Rank 0 is alive, so the time that it has starts now.
    alarm_ = Alarm{.complaint = message["question"]};
    reported_ = true;
  }
}

void Watchdog::pursue(const Alarm& alarm) {
  const bool leads = group_->rank() == 0;
  if (!std::exchange(reported_, true))
    leads ? post_to_others(*group_, {{"question", alarm.complaint}}) : post(*group_, 0, {{"alarm", alarm.complaint}});
  const Seconds waited = alarm.age.elapsed();
  if (leads) {
    answers_[0] = status();
    // A moment even when all have answered, in which NCCL can be aborted.
    if (waited > kInquiry || (std::ssize(answers_) == group_->size() && waited > kIdlePoll))
      conclude(diagnose(*group_, answers_, alarm.complaint));
  } else if (waited > kLeadersTime + 1s * group_->rank() / group_->size()) {  // In turn, so that one speaks for many.
    if (failure_) conclude({fmt::format("{}: {}", name(), failure_->message), failure_->status});
    conclude({fmt::format("no answer from {}: dead, stopped or cut off. {}", group_->describe(0), alarm.complaint), 1});
  }
}

void Watchdog::conclude(const Failure& verdict) {
  print_failure(verdict);
  post_to_others(*group_, {{"verdict", verdict.status}});
  // MPI moves messages only while it is being called.
  for (const Backoff flushing; group_->size() > 1 && flushing.waited() < 2 * kIdlePoll;
       std::this_thread::sleep_for(kBusyPoll))
    take_post(*group_);
  leave(verdict.status);
}

}  // namespace ringside

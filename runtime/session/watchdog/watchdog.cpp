#include "runtime/session/watchdog/watchdog.hpp"

#include <fmt/format.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>

#include "collectives/control/posts.hpp"
#include "pipeline/loader/batch_info.hpp"
#include "platform/base/json.hpp"
#include "platform/base/processes.hpp"
#include "platform/storage/remote/bucket.hpp"
#include "platform/storage/storage_wait.hpp"

namespace ringside::session {
namespace {

using namespace std::chrono_literals;
using nlohmann::json;

constexpr base::Seconds kIdlePoll = 100ms;
constexpr base::Seconds kBusyPoll = 5ms;
/// How long rank 0 waits for answers, and how long the others wait for rank 0.
constexpr base::Seconds kInquiry = 1500ms;
constexpr base::Seconds kLeadersTime = 2500ms;
/// Starting and ending MPI take seconds however short the timeout is.
constexpr base::Seconds kLifeCycleGrace = 4s;
constexpr device::Phase kReading{"a read from storage"};

/// When every rank waits for another, none is at fault for being silent, and where they wait is the only clue.
std::string describe_deadlock(const collectives::ControlPlane& control, const std::map<int, RankStatus>& answers) {
  const std::string& first = answers.at(0).where;
  for (const auto& [rank, answer] : answers) {
    if (answer.where == first) continue;
    return fmt::format(
        ". Every rank is waiting, {} in {}, but {} in {}: either some ranks left out a call that all must make, or a "
        "link has failed",
        control.describe(0), first, control.describe(rank), answer.where);
  }
  return "";
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankStatus, where, waiting, failure, status, stack)

launcher::Failure diagnose(const collectives::ControlPlane& control, const std::map<int, RankStatus>& answers,
                           const std::string& complaint) {
  std::vector<int> silent;
  std::vector<int> stuck;
  for (int rank = 0; rank < control.size(); ++rank) {
    const auto answer = answers.find(rank);
    if (answer == answers.end()) {
      silent.push_back(rank);
    } else if (!answer->second.failure.empty()) {
      return {fmt::format("{}: {}", control.describe(rank), answer->second.failure), answer->second.status};
    } else if (!answer->second.waiting) {
      stuck.push_back(rank);
    }
  }
  if (!silent.empty())
    return {fmt::format("no answer from {}: dead, stopped or cut off. {}", control.describe_each(silent), complaint),
            1};
  if (stuck.empty()) return {complaint + describe_deadlock(control, answers), 1};
  const std::vector<int> others(stuck.begin() + 1, stuck.end());
  const RankStatus& first = answers.at(stuck.front());
  return {fmt::format(
              "{} is stuck in {}{}. {}{}", control.describe(stuck.front()), first.where,
              others.empty() ? "" : fmt::format(" (also not waiting for others: {})", control.describe_each(others)),
              complaint, first.stack.empty() ? "" : '\n' + first.stack),
          1};
}

Watchdog::Watchdog(std::shared_ptr<Activity> activity, const base::Log& log, base::Seconds timeout, int rank,
                   StackReader read_stack)
    : activity_(std::move(activity)),
      log_(log),
      timeout_(timeout),
      rank_(rank),
      read_stack_(std::move(read_stack)),
      thread_([this] { watch(); }) {
  pthread_setname_np(thread_.native_handle(), "watchdog");
}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    dismissed_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Watchdog::join(collectives::ControlPlane& control) {
  const std::map<int, int> processes = collectives::local_processes(control);
  const std::lock_guard lock(mutex_);
  if (!processes.empty()) {  // The rank before this one, round the host.
    const auto after = processes.lower_bound(control.rank());
    neighbour_ = *std::prev(after == processes.begin() ? processes.end() : after);
  }
  control_ = &control;
  if (control.size() > 1 && SignalTrap::is_fatal(SIGTERM)) trap_.emplace(std::initializer_list<int>{SIGTERM});
  control.set_supervisor(*this);
}

bool Watchdog::raise_alarm(const std::string& message) {
  const std::lock_guard lock(mutex_);
  if (control_ == nullptr || verdict_) return false;
  gave_up_ = true;
  const std::string step = activity_->lacks_step(message) ? fmt::format("step {}: ", activity_->step.load()) : "";
  raise(fmt::format("{}: {}{}", name(), step, message));
  changed_.notify_all();
  return true;
}

void Watchdog::end_job(const std::string& message) {
  const std::lock_guard lock(mutex_);
  if (!verdict_) log_.error(message);
  leave({message, 1});
}

void Watchdog::note_failure(const launcher::Failure& failure) {
  std::unique_lock lock(mutex_);
  if (gave_up_) changed_.wait(lock, [this] { return verdict_.has_value(); });
  failure_ = failure;
  if (activity_->lacks_step(failure.message))
    failure_->message = fmt::format("{}: {}", where(activity_->failed_in()), failure.message);
}

void Watchdog::withdraw() {
  const std::lock_guard lock(mutex_);
  control_ = nullptr;
  alarm_.reset();
  trap_.reset();
  activity_->enter(kShuttingDown);
}

std::optional<launcher::Failure> Watchdog::verdict() {
  const std::lock_guard lock(mutex_);
  return verdict_;
}

std::string Watchdog::name() const {
  return control_ != nullptr ? control_->describe(control_->rank())
                             : fmt::format("rank {} on {}", rank_, base::this_host());
}

std::string Watchdog::where(const device::Phase& phase) const {
  const std::uint64_t step = activity_->step;
  return step == 0 ? phase.name : fmt::format("step {}, {}", step, phase.name);
}

RankStatus Watchdog::status() {
  const device::Phase& phase = activity_->phase();
  // The host cannot tell a GPU that is computing from one that is inside NCCL.
  const bool waiting = gave_up_ || control_->waiting() || (activity_->on_gpu && &phase == &kWaitingForDevice);
  const launcher::Failure failure = failure_.value_or(launcher::Failure{"", 1});
  const bool starved = &phase == &pipeline::kWaitingForInput && time_in_phase() > timeout_;
  // A dataset is opened in no phase of its own.
  const bool reading = &phase == &kProgram && !waiting && storage::StorageWait::longest(timeout_ / 2).has_value();
  RankStatus own{where(reading ? kReading : phase), waiting && !starved, failure.message, failure.status};
  if (read_stack_ && !own.waiting && !failure_) own.stack = read_stack_();
  return own;
}

void Watchdog::raise(const std::string& complaint) {
  if (!alarm_) alarm_ = Alarm{.complaint = complaint};
}

void Watchdog::watch() {
  std::unique_lock lock(mutex_);
  while (!dismissed_ && !verdict_) {
    changed_.wait_for(lock, alarm_ ? kBusyPoll : kIdlePoll);
    if (control_ == nullptr) {
      check_life_cycle();
      continue;
    }
    read_post();
    check_signal();
    check_input();
    check_neighbour();
    if (alarm_) pursue(*alarm_);
  }
}

/// Call this after reading the phase, or a new phase could be given the time of the one before.
base::Seconds Watchdog::time_in_phase() {
  const base::Clock::time_point entered = activity_->since();
  if (entered != phase_entered_) in_phase_ = {};
  phase_entered_ = entered;
  return in_phase_.elapsed();
}

/// Before and after the control plane's life, no other rank can be asked.
void Watchdog::check_life_cycle() {
  const device::Phase& phase = activity_->phase();
  if (time_in_phase() < timeout_ + kLifeCycleGrace || (&phase != &kStartUp && &phase != &kShuttingDown)) return;
  const std::string message = fmt::format("{}: {} has not finished after {:g} s: another rank is missing or stuck",
                                          name(), phase.name, timeout_.count());
  log_.error(message);
  leave({message, failure_ ? failure_->status : 1});
}

void Watchdog::check_input() {
  const bool waits_for_input = activity_->is_in(pipeline::kWaitingForInput);
  const bool starved = time_in_phase() > timeout_ && waits_for_input;
  const auto read = storage::StorageWait::longest(starved ? timeout_ / 2 : timeout_);
  if (!starved && !read) return;
  const std::optional<std::string> request = storage::recent_failed_request();
  const std::string cause = request ? ". The latest request for " + *request : "";
  if (starved) {
    raise(fmt::format("{} has had no batch from its loader for {:g} s{}{}", name(), timeout_.count(),
                      read ? ", which is reading " + read->subject : "", cause));
  } else {
    raise(fmt::format("{} has been reading {} for {:g} s{}", name(), read->subject, timeout_.count(), cause));
  }
}

/// A launcher may kill this rank within seconds of another's death, long before any deadline.
void Watchdog::check_neighbour() {
  const auto [rank, process] = neighbour_;
  if (rank < 0 || kill(process, 0) == 0 || errno != ESRCH) return;
  read_post();  // It may have left because of a verdict.
  conclude({fmt::format("{} has died. {} was in {}{}", control_->describe(rank), name(), where(activity_->phase()),
                        control_->waiting() ? " and its all-reduce" : ""),
            1});
}

/// Says where SIGTERM found the job, since that is how a launcher ends the ranks that wait for a dead one.
void Watchdog::check_signal() {
  if (SignalTrap::caught() != SIGTERM || !trap_) return;
  const bool deferred = activity_->defers_signals;
  constexpr int kPollsInHalfASecond = 5;
  polls_since_signal_ = control_->waiting() ? polls_since_signal_ + 1 : 0;
  const bool is_stuck = deferred ? polls_since_signal_ == kPollsInHalfASecond : control_->waiting();
  // Two ranks speak, since one of them may be the dead one.
  if (is_stuck && control_->rank() < 2) {
    log_.info(fmt::format("{} got SIGTERM in {}, while in a collective with the other ranks", name(),
                          where(activity_->phase())));
  }
  if (deferred) return;
  trap_.reset();
  if (SignalTrap::is_fatal(SIGTERM)) kill(getpid(), SIGTERM);
}

void Watchdog::read_post() {
  while (const auto taken = take_post(*control_)) {
    const json& message = *taken;
    if (message.contains("verdict")) return leave({message["verdict"], message["status"]});
    if (message.contains("alarm")) raise(message["alarm"]);
    if (message.contains("answer")) answers_[message["rank"]] = message["answer"];
    if (!message.contains("question")) continue;
    post(*control_, 0, {{"rank", control_->rank()}, {"answer", status()}});
    // Rank 0 is alive, so the time that it has to reach a verdict starts now.
    alarm_ = Alarm{.complaint = message["question"]};
    reported_ = true;
  }
}

void Watchdog::pursue(const Alarm& alarm) {
  const base::Seconds waited = alarm.age.elapsed();
  if (control_->rank() == 0) {
    if (!reported_) post_to_others(*control_, {{"question", alarm.complaint}});
    reported_ = true;
    answers_[0] = status();
    // Even when all have answered, NCCL gets a moment in which to be aborted.
    if (waited > kInquiry || (std::ssize(answers_) == control_->size() && waited > kIdlePoll))
      conclude(diagnose(*control_, answers_, alarm.complaint));
    return;
  }
  if (!reported_) post(*control_, 0, {{"alarm", alarm.complaint}});
  reported_ = true;
  // The other ranks run out of patience in turn, so that the first one speaks for the rest.
  if (waited <= kLeadersTime + 1s * control_->rank() / control_->size()) return;
  if (failure_) return conclude({fmt::format("{}: {}", name(), failure_->message), failure_->status});
  conclude({fmt::format("no answer from {}: dead, stopped or cut off. {}", control_->describe(0), alarm.complaint), 1});
}

void Watchdog::conclude(const launcher::Failure& verdict) {
  if (verdict_) return;
  log_.error(verdict.message);
  post_to_others(*control_, {{"verdict", verdict.message}, {"status", verdict.status}});
  // MPI moves messages only while it is being called.
  for (const base::Stopwatch flushing; control_->size() > 1 && flushing.elapsed() < 2 * kIdlePoll;) {
    take_post(*control_);
    std::this_thread::sleep_for(kBusyPoll);
  }
  leave(verdict);
}

void Watchdog::leave(const launcher::Failure& verdict) {
  if (verdict_) return;
  log_.exit(verdict.status);
  // The program has chosen to live on, so its waits must end, and SIGTERM is its own again.
  verdict_ = verdict;
  if (control_ != nullptr) control_->cancel_waits();
  trap_.reset();
  changed_.notify_all();
}

}  // namespace ringside::session

#include "runtime/script/watch.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <csignal>

#include "collectives/control/posts.hpp"
#include "platform/base/overrides.hpp"
#include "platform/base/processes.hpp"
#include "runtime/report/summary.hpp"
#include "runtime/report/timeline.hpp"
#include "runtime/report/trace.hpp"
#include "runtime/script/start.hpp"

namespace ringside::script {
namespace {

using namespace std::chrono_literals;
using nlohmann::json;

constexpr base::Seconds kPoll = 100ms;
constexpr base::Seconds kQuickPoll = 5ms;
/// How long one rank waits for another's answer.
constexpr base::Seconds kInquiry = 2s;

/// The script may change its working folder.
WatchOptions checked(WatchOptions options) {
  if (!(options.hang_timeout.count() > 0)) throw InputError("the hang timeout must be positive");
  for (std::filesystem::path* file : {&options.report_file, &options.trace_file}) {
    if (!file->empty()) *file = std::filesystem::absolute(*file);
  }
  return options;
}

std::size_t spans_to_keep(int ranks, bool tracing) {
  constexpr std::size_t kSpansInAStep = 64;
  return report::Timeline::capacity_for(ranks, kSpansInAStep, tracing);
}

}  // namespace

Watch::Watch(WatchOptions options, Interpreter interpreter, base::Log log)
    : options_(checked(std::move(options))),
      log_(std::move(log)),
      rank_(bind_script()),
      observer_(rank_, std::move(interpreter),
                spans_to_keep(rank_.environment.world_size, !options_.trace_file.empty())),
      period_(std::min<base::Seconds>(500ms, options_.hang_timeout / 8)) {
  if (rank_.environment.rank == 0) {
    std::vector<base::NamedPath> inputs = launcher::described_inputs();
    inputs.push_back({"the script", options_.script});
    base::check_outputs({{"--report", options_.report_file}, {"--trace", options_.trace_file}}, inputs);
  }
  meet();
  // The new thread takes this one's mask. A signal that it caught would not wake the script.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  idle_ = {};
  thread_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void Watch::meet() {
  const auto introduce = [this] {
    clock_offset_ = report::clock_offset(*control_);
    processes_ = collectives::local_processes(*control_);
    const auto all = control_->exchange("start-up", observer_.figures(0));
    figures_.assign(all.begin(), all.end());
  };
  try {
    control_ = meet_other_scripts(rank_.environment);
    introduce();
  } catch (const Error& error) {
    const std::string warning = fmt::format(
        "the ranks could not meet ({}), so no hang will be noticed, and the report is of rank 0 alone", error.what());
    if (rank_.environment.rank < 2) log_.warning(warning);
    rank_.chosen.placement.warnings.push_back(warning);
    options_.hang_timeout = base::Seconds::max();
    control_ = collectives::make_solo_control_plane();
    introduce();
  }
}

void Watch::adopt(const Report& report) {
  const std::lock_guard lock(mutex_);
  adopted_ = report;
}

void Watch::finish(bool failed, const std::function<void()>& while_waiting) {
  std::unique_lock lock(mutex_);
  script_ = failed ? Script::kFailed : Script::kDone;
  changed_.notify_all();
  while (!changed_.wait_for(lock, kPoll, [this] { return is_over_; })) {
    lock.unlock();
    while_waiting();
    lock.lock();
  }
}

void Watch::watch(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "watchdog");
  try {
    for (bool goes_on = true; goes_on && !stop.stop_requested();) {
      read_posts();
      observer_.tend_meters();
      share_progress();
      goes_on = control_->rank() == 0 ? lead() : follow();
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, stop, script_ == Script::kRunning ? std::min(kPoll, period_) : kQuickPoll,
                        [this] { return script_ != Script::kRunning && !since_end_; });
    }
  } catch (const std::exception& error) {
    log_.warning(error.what());  // The script's own result and status are worth more than the report.
  }
  const std::lock_guard lock(mutex_);
  is_over_ = true;
  changed_.notify_all();
}

bool Watch::lead() {
  if (script_ != Script::kRunning && !since_end_) {
    since_end_.emplace();
    answer();
  }
  if (script_ == Script::kFailed) ask_everyone();
  if (script_ == Script::kFailed || (since_end_ && unanswered().empty())) {
    if (rank_.environment.rank == 0) write_report(failure_);
    return false;
  }
  if (idle_.elapsed() <= options_.hang_timeout) return true;
  ask_everyone();
  std::vector<int> silent;
  for (int rank = 0; rank < control_->size(); ++rank) {
    if (!positions_.contains(rank)) silent.push_back(rank);
  }
  end_hung_job(silent);
  return false;
}

bool Watch::follow() {
  if (is_dismissed_ || control_->has_left(0)) return false;
  if (since_end_) return since_end_->elapsed() < kInquiry;
  if (script_ != Script::kRunning) {
    since_end_.emplace();
    answer();
    return true;
  }
  // Rank 0 would have asked by now. The others run out of patience in turn, so that the first one speaks for the rest.
  const base::Seconds patience = 2 * period_ + kInquiry + (control_->rank() == 1 ? 1s : 3s);
  if (idle_.elapsed() - patience <= options_.hang_timeout) return true;
  answer();
  end_hung_job({0});
  return false;
}

void Watch::read_posts() {
  while (const std::optional<json> taken = collectives::take_post(*control_)) {
    const json& message = *taken;
    if (message.contains("progress")) {
      idle_ = {};
      has_news_ = has_news_ || control_->rank() == 0;
    }
    if (message.contains("question")) answer();
    if (message.contains("position")) {
      const int from = message["rank"];
      positions_[from] = message["position"];
      figures_.at(from) = message["figures"];
      if (message["failed"] && failure_.empty()) failure_ = "the script has failed on " + control_->describe(from);
      if (positions_[from].ended) {
        idle_ = {};
        has_news_ = true;
        collectives::post(*control_, from, {{"dismissed", true}});
      }
    }
    is_dismissed_ = is_dismissed_ || message.contains("dismissed");
    if (message.contains("hung")) log_.exit(1);
  }
}

void Watch::share_progress() {
  if (since_look_.elapsed() < period_) return;
  since_look_ = {};
  if (script_ == Script::kRunning && observer_.has_progressed(idle_.elapsed() / options_.hang_timeout)) {
    idle_ = {};
    has_news_ = true;
  }
  if (!std::exchange(has_news_, false)) return;
  if (control_->rank() == 0) {
    collectives::post_to_others(*control_, {{"progress", true}});
  } else {
    collectives::post(*control_, 0, {{"progress", true}});
  }
}

void Watch::answer() {
  const int rank = control_->rank();
  const bool failed = script_ == Script::kFailed;
  positions_[rank] = observer_.position(script_ != Script::kRunning);
  figures_[rank] = observer_.figures(clock_offset_);
  if (rank != 0) {
    collectives::post(
        *control_, 0,
        {{"rank", rank}, {"position", positions_[rank]}, {"figures", figures_[rank]}, {"failed", failed}});
  } else if (failed && failure_.empty()) {
    failure_ = "the script has failed on " + control_->describe(0);
  }
}

void Watch::ask_everyone() {
  collectives::post_to_others(*control_, {{"question", true}});
  answer();
  for (const base::Stopwatch asking; !unanswered().empty() && asking.elapsed() < kInquiry; read_posts())
    std::this_thread::sleep_for(kQuickPoll);
}

/// The ranks that are still there, and have not said where they are.
std::vector<int> Watch::unanswered() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < control_->size(); ++rank) {
    if (!positions_.contains(rank) && !control_->has_left(rank)) ranks.push_back(rank);
  }
  return ranks;
}

void Watch::end_hung_job(const std::vector<int>& silent) {
  const int own = control_->rank();
  const std::string message = describe_hang(*control_, positions_, silent, options_.hang_timeout);
  log_.error(message);
  try {
    if (own < 2) write_report(message);
  } catch (const Error& error) {
    log_.warning(error.what());
  }
  if (own == 0) collectives::post_to_others(*control_, {{"hung", true}});
  // A stopped process does not take SIGTERM, and torchrun would wait half a minute for it.
  for (const int rank : rank_.environment.launcher == "torchrun" ? silent : std::vector<int>()) {
    if (processes_.contains(rank) && base::is_stopped(processes_[rank])) kill(processes_[rank], SIGKILL);
  }
  log_.exit(1);
}

void Watch::write_report(const std::string& failure) {
  if (const std::lock_guard lock(mutex_); adopted_) {
    base::write_results({.files = {{options_.report_file, to_json(*adopted_)}},
                         .ending = base::ending_for(!failure.empty(), adopted_->steps != adopted_->first_step)},
                        log_);
    return;
  }
  Report report = summarise(figures_);
  const std::string trace = options_.trace_file.empty() ? "" : report::trace_json(*control_, report.timeline);
  report::keep_what_is_shown(report.timeline);
  if (report.steps != 0 || failure.empty()) log_.info("the script's report\n" + to_text(report));
  if (!failure.empty()) report.warnings.push_back(failure);
  if (base::Overrides::current().report && report.steps != 0) log_.output(report::marked_line(report));
  base::write_results({.files = {{options_.report_file, to_json(report)}, {options_.trace_file, trace}},
                       .ending = base::ending_for(!failure.empty(), report.steps != 0)},
                      log_);
}

}  // namespace ringside::script

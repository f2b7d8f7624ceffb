#include "runtime/launcher/run_job.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <random>

#include "platform/base/environment.hpp"
#include "platform/base/processes.hpp"
#include "platform/base/text.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/launcher/mpirun.hpp"
#include "runtime/launcher/old_ranks.hpp"
#include "runtime/launcher/process.hpp"
#include "runtime/launcher/supervisor.hpp"

namespace ringside::launcher {
namespace {

using Words = std::vector<std::string>;

/// The job's hosts, in the order of their first ranks. Only mpirun knows them, so it is asked. Empty if that fails, as
/// the job itself then will.
Words ask_for_hosts(const Words& mpirun) {
  Words command = mpirun;
  extend(command,
         {"sh", "-c", R"(test "$OMPI_COMM_WORLD_LOCAL_RANK" != 0 || echo " host:$OMPI_COMM_WORLD_RANK:$(uname -n) ")"});
  const std::string output = capture(command, ignored_signals()).output;
  std::map<int, std::string> by_first_rank;
  for (const std::string_view word : base::words(output)) {
    const std::vector<std::string_view> fields = base::split(word, ':');
    if (fields.size() == 3 && fields[0] == "host")
      by_first_rank[base::parse_integer(fields[1]).value_or(0)] = fields[2];
  }
  Words hosts;
  for (const auto& [rank, host] : by_first_rank) hosts.push_back(host);
  return hosts;
}

/// mpirun's options that tell the ranks where they are and where to meet. Other hosts get only what is named.
Words meeting_options(const Words& mpirun, const Words& hosts) {
  Words options;
  for (const char* name : {"MASTER_ADDR", "MASTER_PORT"}) {
    if (base::get_variable(name)) extend(options, {"-x", name});
  }
  if (hosts.size() < 2) return options;
  extend(options, {"-x", fmt::format("{}={}", kHostsVariable, fmt::join(hosts, ","))});
  const auto is_address = [](const std::string& word) { return word.starts_with("MASTER_ADDR"); };
  if (!base::get_variable("MASTER_ADDR") && std::ranges::none_of(mpirun, is_address))
    extend(options, {"-x", "MASTER_ADDR=" + hosts.front()});
  return options;
}

/// A shell that has a RANK has been part of another job, whose meeting point is not this one's.
void forget_other_job() {
  const Variables variables = current_variables();
  for (const auto& [name, value] : variables) {
    const bool is_meeting_point = name == "MASTER_ADDR" || name == "MASTER_PORT";
    if (is_rank_variable(name) || name == kHostsVariable || (is_meeting_point && variables.contains("RANK")))
      base::set_variable(name, std::nullopt);
  }
}

/// Until there is a `Supervisor`, the other signals end this process, and with it a job that has not begun.
void hold_user_signals() {
  const sigset_t held = signal_set({SIGUSR1, SIGUSR2});
  sigprocmask(SIG_BLOCK, &held, nullptr);
}

Words exec_command_for(const Words& exec_options, const Words& command) {
  Words exec{ringside_program(), "exec", kShieldedOption};
  const std::vector<int> ignored = ignored_signals();
  if (std::ranges::count(ignored, SIGHUP) != 0) exec.emplace_back(kNohupOption);
  extend(exec, exec_options);
  exec.emplace_back("--");
  for (const std::string& word : command) exec.push_back(kArgumentShield + word);
  return exec;
}

}  // namespace

int run_job(int ranks, const Words& mpirun_options, const Words& exec_options, const Words& command, int restarts,
            const base::Log& log) {
  hold_user_signals();
  forget_other_job();
  const Words mpirun = mpirun_command(ranks, mpirun_options);
  const bool uses_other_hosts = may_leave_this_host(mpirun_options);
  const std::string job = fmt::format("{}-{}-{:x}", base::this_host(), getpid(), std::random_device()());
  Words launch = mpirun;
  extend(launch, meeting_options(mpirun, uses_other_hosts && ranks > 1 ? ask_for_hosts(mpirun) : Words{}));
  extend(launch, {"-x", fmt::format("{}={}", kJobVariable, job)});
  extend(launch, exec_command_for(exec_options, command));
  Words sweep = mpirun;
  extend(sweep, {ringside_program(), "exec", kEndOldRanksOption, job});

  Supervisor supervisor;
  for (int restart = 1;; ++restart) {
    const int status = supervisor.run(launch);
    if (status != 0) end_old_ranks(job);
    if (status == 0 || status == 2 || status == 126 || status == 127 || restart > restarts) return status;
    if (!supervisor.signalled() && uses_other_hosts) supervisor.run(sweep, STDERR_FILENO);
    if (supervisor.signalled()) return status;
    log.info(fmt::format("the job ended with status {}: restart {} of {}", status, restart, restarts));
  }
}

}  // namespace ringside::launcher

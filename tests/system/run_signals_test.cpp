// What signals, suspension and restarts do to a job.

#include "tests/system/launching.hpp"
#include "tests/system/rig.hpp"
#include "tests/system/running_job.hpp"

namespace ringside::test {
namespace {

/// Ranks that say when they are ready, and end with status 0 once there is a file "go".
Words waiting_ranks(const std::string& traps = "") {
  return shell(traps + "\necho $$ >new$RANK; mv new$RANK ready$RANK; until [ -e go ]; do sleep 0.05; done");
}

/// A command's prefix that holds mpirun back until there is a file "launch".
Words with_slow_mpirun(const Scratch& folder) {
  const std::string script = folder.write(
      "mpirun",
      "#!/bin/sh\ntouch held; until [ -e launch ]; do sleep 0.01; done; PATH=${PATH#*:} exec mpirun \"$@\"\n");
  std::filesystem::permissions(script, std::filesystem::perms::owner_all);
  return {"env", "PATH=" + folder.path().string() + ':' + std::getenv("PATH")};
}

TEST(RunSignals, UnderNohupAHangUpReachesNothing) {
  RunningJob job(Words{"nohup"} + run(2) + waiting_ranks("trap 'touch go' USR1"));
  ASSERT_TRUE(job.makes({"ready0", "ready1"}));
  job.signal_all(SIGHUP);
  kill(job.pid(), SIGUSR1);
  EXPECT_EQ(job.wait(), 0) << job.read("stderr");
}

TEST(RunSignals, OneForTheWholeProcessGroupLeavesRanksTheirTime) {
  for (const auto& [signal, name] : {std::pair{SIGINT, "INT"}, {SIGTERM, "TERM"}}) {
    // Longer than mpirun would wait.
    RunningJob job(run(2) + waiting_ranks(std::string("trap 'sleep 2.5; touch saved$RANK; exit 0' ") + name));
    ASSERT_TRUE(job.makes({"ready0", "ready1"}));
    kill(-job.pid(), signal);
    EXPECT_EQ(job.wait(), 0) << name;
    EXPECT_TRUE(job.has("saved0") && job.has("saved1")) << name;
  }
}

TEST(RunSignals, OneThatComesBeforeTheRanksWaitsForTheirHandlers) {
  const Scratch folder;
  RunningJob job(with_slow_mpirun(folder) + run(2) + waiting_ranks("trap 'touch told$RANK; exit 0' USR1"));
  ASSERT_TRUE(job.makes({"held"}));
  kill(job.pid(), SIGUSR1);
  job.touch("launch");
  EXPECT_EQ(job.wait(), 0) << job.read("stderr");
  EXPECT_TRUE(job.has("told0") && job.has("told1"));
}

TEST(RunSignals, AnEarlyTerminationEndsTheJobForGood) {
  const Scratch folder;
  for (const bool ever_launches : {true, false}) {
    RunningJob job(with_slow_mpirun(folder) + run(2, {"--restarts", "3"}) + waiting_ranks());
    ASSERT_TRUE(job.makes({"held"}));
    kill(job.pid(), SIGTERM);
    if (ever_launches) job.touch("launch");
    EXPECT_EQ(job.wait(), 128 + SIGTERM);
    EXPECT_THAT(job.read("stderr"), Not(HasSubstr("restart")));
  }
}

TEST(RunSignals, CtrlZStopsTheRanksToo) {
  RunningJob job(run(1) + shell("echo $$ >new; mv new ready; exec sleep 1000"));
  ASSERT_TRUE(job.makes({"ready"}));
  const int rank = std::stoi(job.read("ready"));
  kill(job.pid(), SIGTSTP);
  EXPECT_TRUE(eventually([&] {
    const std::vector<int> all = job.processes();
    // The shell may stop before it has collected the status of mv.
    return base::is_stopped(job.pid()) && base::is_stopped(rank) &&
           std::all_of(all.begin(), all.end(), [](int pid) { return base::is_stopped(pid) || !base::is_running(pid); });
  }));
  kill(job.pid(), SIGCONT);
  EXPECT_TRUE(eventually([&] { return !base::is_stopped(rank); }));
}

TEST(Suspension, LongerThanTheTimeoutDoesNoHarm) {
  // Rank 0 spends its time waiting for rank 1.
  RunningJob job(mpirun(2) + Words{built("tests/planted"), "timeout=2", "steps=12", "slow_ms=300"});
  const auto loaders_started = [&] {
    const std::vector<int> all = job.processes();
    return std::count_if(all.begin(), all.end(), [](int pid) {
             const std::string threads = "/proc/" + std::to_string(pid) + "/task/*/comm";
             return run_command({"sh", "-c", "grep -qsx loader " + threads}).status == 0;
           }) == 2;
  };
  ASSERT_TRUE(eventually(loaders_started));
  for (int suspension = 0; suspension < 2; ++suspension) {
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    job.signal_all(SIGSTOP);
    std::this_thread::sleep_for(std::chrono::seconds(3));
    // One at a time, so that rank 0 looks at its deadline before rank 1 can end the wait.
    for (const int process : job.processes()) {
      kill(process, SIGCONT);
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    }
  }
  EXPECT_EQ(job.wait(), 0) << job.read("stderr");
}

/// The first job's ranks outlast SIGTERM. Those of the second fail unless the first's locks are free.
constexpr const char* kStubbornRanks = R"sh(
    exec 9>lock$RANK; flock -n 9 || exit 2
    [ ! -e ready$RANK ] || exit 0
    trap 'touch asked' TERM; echo $PPID >daemon$RANK; touch ready$RANK; exec >/dev/null 2>&1
    for i in $(seq 600); do sleep 0.1; done)sh";

TEST(Restart, WaitsForTheRanksOfAKilledMpirun) {
  RunningJob job(run(2, {"--restarts", "1"}) + shell(kStubbornRanks));
  ASSERT_TRUE(job.makes({"ready0", "ready1"}));
  kill(std::stoi(job.read("daemon0")), SIGKILL);
  EXPECT_EQ(job.wait(), 0) << job.read("stderr");
  EXPECT_THAT(job.read("stderr"), HasSubstr("restart 1 of 1"));
}

TEST(Restart, IsCalledOffByASignalBetweenTheJobs) {
  RunningJob job(run(2, {"--restarts", "1"}) + shell(kStubbornRanks));
  ASSERT_TRUE(job.makes({"ready0", "ready1"}));
  const std::vector<int> first_job = job.processes();
  kill(std::stoi(job.read("daemon0")), SIGKILL);
  ASSERT_TRUE(job.makes({"asked"}));
  kill(job.pid(), SIGTERM);
  EXPECT_EQ(job.wait(), 128 + SIGKILL);
  EXPECT_THAT(job.read("stderr"), Not(HasSubstr("restart")));
  EXPECT_TRUE(std::none_of(first_job.begin(), first_job.end(), base::is_running));
}

class RestartOnRacks : public Rig {};

TEST_F(RestartOnRacks, WaitsForTheRanksOfAKilledDaemon) {
  const Scratch folder;
  const char* script =
      R"sh("$@" & until [ -e ready0 -a -e ready1 ]; do sleep 0.05; done; kill -9 $(cat daemon1); wait $!)sh";
  const Result result = run_command(Words{"env", "-C", folder.path()} + rig("two-racks") + shell(script) + Words{"sh"} +
                                    run(2, {"--restarts", "1", "-H", "a1,b1"}) + shell(kStubbornRanks));
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(result.err, HasSubstr("restart 1 of 1"));
}

}  // namespace
}  // namespace ringside::test

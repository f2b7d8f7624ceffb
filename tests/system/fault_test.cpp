#include <csignal>

#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"
#include "tests/system/rig.hpp"

namespace ringside::test {
namespace {

using testing::ContainsRegex;

/// Each rank runs under a shell that prints its status and then succeeds, so mpirun sees no reason to end the others.
/// A stopped rank is killed after a while, for mpirun to return.
Words unaided(const Words& plan) {
  return Words{"sh",
               "-c",
               R"(timeout -s KILL 12 "$@"; echo "status $?"; sleep 1)",
               "sh",
               built("tests/planted"),
               "timeout=2",
               "steps=100000"} +
         plan;
}

Words lenient_mpirun(int ranks) { return mpirun(ranks) + Words{"--mca", "orte_allowed_exit_without_sync", "1"}; }

void expect_verdict(const Result& result, int survivors, const std::string& pattern) {
  int failed = 0;
  for (std::size_t at = 0; (at = result.out.find("status 1\n", at)) != std::string::npos; ++at) ++failed;
  EXPECT_EQ(failed, survivors) << result.out << result.err;
  EXPECT_THAT(result.messages("error"), testing::Contains(ContainsRegex(pattern))) << result.err;
}

TEST(Faults, AKilledRankIsNamed) {
  expect_verdict(run_command(lenient_mpirun(3) + unaided({"signal=" + std::to_string(SIGKILL)})), 2,
                 "rank 1 on .* has died.* step [56], ");
}

TEST(Faults, AStoppedRankIsNamedEvenIfItIsTheFirst) {
  expect_verdict(run_command(lenient_mpirun(3) + unaided({"rank=0", "signal=" + std::to_string(SIGSTOP)})), 2,
                 "no answer from rank 0 on .*step 5: all-reduce");
  const Result result = run_command(
      mpirun(3) + Words{built("tests/planted"), "timeout=2", "rank=2", "signal=" + std::to_string(SIGSTOP)});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.messages("error"), ElementsAre(ContainsRegex("no answer from rank 2 on .*step 5: all-reduce")));
}

TEST(Faults, AStuckLoaderIsNamedEvenWithNoRankWaitingForIt) {
  expect_verdict(run_command(lenient_mpirun(3) + unaided({"stuck_loader=1"})), 3,
                 "rank 1 on .* is stuck in step 5, waiting for input");
  expect_verdict(run_command(unaided({"stuck_loader=1", "rank=0"})), 1,
                 "rank 0 on .* is stuck in step 5, waiting for input");
}

TEST(Faults, AStuckModelAndAnExceptionAreNamedWithTheirPhase) {
  expect_verdict(run_command(lenient_mpirun(2) + unaided({"pause_ms=1e9"})), 2,
                 "rank 1 on .* is stuck in step 5, forward");
  expect_verdict(run_command(lenient_mpirun(3) + unaided({"throw=1", "timeout=600"})), 3,
                 "rank 1 on .*: step 5, forward: the planted exception");
}

TEST(Faults, ASlowRankSurvives) {
  EXPECT_EQ(
      run_command(mpirun(2) + Words{built("tests/planted"), "timeout=3", "steps=8", "slow_ms=400", "pause_ms=1000"})
          .json()
          .at("steps"),
      8);
}

using Outage = Rig;

Result with_uplink_down(const std::string& then, const Words& plan) {
  // The link goes once training has sent a megabyte over it. Statuses go to a file, since the far rack cannot print.
  const std::string script =
      R"sh(mpirun --mca orte_allowed_exit_without_sync 1 sh -c '"$@"; echo "status $?" >>/run/rig/out' sh "$@" &
    until [ "$(on switch cat /sys/class/net/up-a/statistics/tx_bytes)" -gt 1000000 ]; do sleep 0.05; done
    on switch ip link set up-a down; )sh" +
      then + R"sh(
    for i in $(seq 300); do [ "$(cat /run/rig/out 2>/dev/null | wc -l)" = 4 ] && break; sleep 0.1; done; cat /run/rig/out)sh";
  return run_command(
      Words{source("tests/rigs/two-racks"), "sh", "-c", script, "sh", built("tests/planted"), "floats=20000"} + plan);
}

TEST_F(Outage, ACutUplinkEndsBothRacks) {
  expect_verdict(with_uplink_down("", {"timeout=2", "steps=100000"}), 4,
                 "no answer from rank 2 on b1, rank 3 on b2: .*step [0-9]+: all-reduce");
}

TEST_F(Outage, ThreeSecondsAreSurvived) {
  EXPECT_THAT(with_uplink_down("sleep 3; on switch ip link set up-a up", {"timeout=15", "steps=60"}).out,
              HasSubstr("status 0\nstatus 0\nstatus 0\nstatus 0\n"));
}

class Resuming : public testing::Test {
 protected:
  Resuming() { write_pictures(folder, "train", 300); }

  [[nodiscard]] Words train(const Words& options) const {
    return ringside() + Words{"train", "--json", "--data", folder.path(), "--global-batch", "16"} + options;
  }
  [[nodiscard]] nlohmann::json digest_after(const nlohmann::json& steps) const {
    return run_command(mpirun(2) + train({"--steps", steps.dump()})).json().at("weights_digest");
  }

  /// Once there is a checkpoint, rank 1 gets the signal, unless that has happened before.
  [[nodiscard]] Words signalled(const std::string& signal) const {
    const std::string script = R"sh(if [ "$OMPI_COMM_WORLD_RANK" = 1 ] && mkdir "$0/once" 2>/dev/null; then
      (until ls "$0"/saved/step-* >/dev/null 2>&1; do sleep 0.01; done; kill -)sh" +
                               signal + R"sh( $$) & fi; exec "$@")sh";
    return {"sh", "-c", script, folder.path()};
  }

  Scratch folder;
  std::string saved = folder.path() / "saved";
};

TEST_F(Resuming, ASignalToOneRankSavesAndStopsThemAll) {
  for (const char* signal : {"TERM", "USR1"}) {
    std::filesystem::remove_all(folder.path() / "once");
    std::filesystem::remove_all(saved);
    const Result result = run_command(mpirun(2) + signalled(signal) +
                                      train({"--checkpoint", saved, "--checkpoint-steps", "7", "--steps", "1000000"}));
    EXPECT_EQ(result.json().at("interrupted"), true);
    EXPECT_THAT(result.err, ContainsRegex(std::string("rank 1 on .* got SIG") + signal + ": saved step " +
                                          result.json().at("steps").dump()));
    const nlohmann::json steps = result.json().at("steps").get<int>() + 5;
    const auto resumed = run_command(mpirun(2) + train({"--checkpoint", saved, "--steps", steps.dump()})).json();
    EXPECT_EQ(resumed.at("first_step"), result.json().at("steps"));
    EXPECT_EQ(resumed.at("weights_digest"), digest_after(steps));
  }
}

TEST_F(Resuming, ARestartedJobEndsAsAnUnbrokenOne) {
  const Result result = run_command(ringside() + Words{"run", "-n", "2", "--restarts", "1", "--"} + signalled("KILL") +
                                    train({"--checkpoint", saved, "--checkpoint-steps", "5", "--steps", "600"}));
  EXPECT_THAT(result.err, HasSubstr("restart 1 of 1"));
  EXPECT_GE(result.json().at("first_step"), 5);
  EXPECT_EQ(result.json().at("weights_digest"), digest_after(600));
}

TEST_F(Resuming, EveryFormatStillOpens) {
  const std::string line = run_command(mpirun(3) + Words{built("examples/own_model"), folder.path() / "fresh"}).out;
  EXPECT_EQ(line, "y = 3.000 x + 2.000\n");
  for (const std::string name : {"checkpoint-1", "checkpoint-2"}) {
    std::filesystem::copy(source("tests/stored/" + name), folder.path() / name,
                          std::filesystem::copy_options::recursive);
    const Result result = run_command({built("examples/own_model"), folder.path() / name});
    EXPECT_THAT(result.err, HasSubstr("resuming from"));
    EXPECT_THAT(result.messages("warning"), IsEmpty());
    EXPECT_EQ(result.out, line);
  }
}

using FullDisk = Rig;

TEST_F(FullDisk, EndsEveryRankAndKeepsTheLastCheckpoint) {
  const Scratch folder;
  const std::string script =
      R"sh(mount -t tmpfs -o size=12m disk "$0" && "$@" --steps 2 >/dev/null && ! "$@" --steps 4 && "$@" --steps 2)sh";
  const Result result =
      run_command(Words{"unshare", "--mount", "sh", "-c", script, folder.path()} + mpirun(2) + ringside() +
                  Words{"train", "--json", "--evaluate", "no", "--checkpoint", folder.path()});
  EXPECT_THAT(result.messages("error"),
              ElementsAre(ContainsRegex("cannot save the checkpoint of step 4: .*No space left")));
  EXPECT_EQ(result.json().at("first_step"), 2);
}

}  // namespace
}  // namespace ringside::test

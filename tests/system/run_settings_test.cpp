// The variables, options and ports that a job gets, whatever its shell had set.

#include <fmt/core.h>

#include <fstream>
#include <set>

#include "platform/base/text.hpp"
#include "tests/system/launching.hpp"
#include "tests/system/rig.hpp"
#include "tests/system/running_job.hpp"

namespace ringside::test {
namespace {

using testing::UnorderedElementsAre;

Words in_another_jobs_shell(const Words& more = {}) {
  return Words{"env",          "RANK=3",      "WORLD_SIZE=8",       "LOCAL_RANK=1", "LOCAL_WORLD_SIZE=2",
               "GROUP_RANK=1", "NODE_RANK=1", "GROUP_WORLD_SIZE=4", "ROLE_RANK=3"} +
         more;
}

Words show_numbers() {
  return shell(
      "echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK/$GROUP_WORLD_SIZE $ROLE_RANK $NODE_RANK "
      "$MASTER_ADDR $TORCHELASTIC_USE_AGENT_STORE");
}

Words left_by_torchrun() { return {"TORCHELASTIC_RUN_ID=old", "TORCHELASTIC_USE_AGENT_STORE=True"}; }

TEST(StaleVariables, NeverReachARank) {
  const auto right = UnorderedElementsAre("0/2 0/2 0/1 0 0 127.0.0.1", "1/2 1/2 0/1 1 0 127.0.0.1");
  EXPECT_THAT(lines_of(in_another_jobs_shell({"MASTER_ADDR=old"}) + run(2) + show_numbers()), right);
  const Words shell_of_torchrun = in_another_jobs_shell(left_by_torchrun() + Words{"MASTER_ADDR=old"});
  EXPECT_THAT(lines_of(shell_of_torchrun + mpirun(2) + exec() + show_numbers()), right);
  EXPECT_THAT(lines_of(shell_of_torchrun + mpirun(2) + shell(R"("$@"; exit)") + Words{"sh"} + exec() + show_numbers()),
              right);
  EXPECT_THAT(lines_of(Words{"env", "RANK=none", "LOCAL_RANK=-1"} + run(2) + show_numbers()), right);
  EXPECT_THAT(
      lines_of(Words{"env", "MASTER_ADDR=chosen", "MASTER_PORT=7"} + run(2) + shell("echo $MASTER_ADDR:$MASTER_PORT")),
      ElementsAre("chosen:7", "chosen:7"));
}

TEST(StaleVariables, DoNotMisleadTheApi) {
  const Words train = ringside() + Words{"train", "--json", "--steps", "1", "--data", "synthetic:shape=8"};
  EXPECT_EQ(run_command(in_another_jobs_shell(left_by_torchrun()) + mpirun(2) + train).json().at("ranks").size(), 2);
}

TEST(RunOptions, ReachMpirunOnlyOnPurpose) {
  const auto refusal = [](const Words& options, int ranks = 2) {
    const Result result = run_command(run(ranks, options) + Words{"echo", "started"});
    EXPECT_EQ(result.status, 2);
    EXPECT_EQ(result.out, "");
    return result.err;
  };
  for (const Words& timeout : {Words{"--timeout", "2"}, {"--timeout=2"}, {"-timeout", "2"}})
    EXPECT_THAT(refusal(timeout), HasSubstr("run has no --timeout"));
  for (const Words& other : {Words{"-c", "4"}, {"-N", "1"}, {"--version"}, {"--output", "x"}, {"--steps", "5"}})
    EXPECT_THAT(refusal(other), HasSubstr("unknown option '" + other[0] + "'"));
  EXPECT_THAT(refusal({"--max-restarts", "1"}), HasSubstr("unknown option"));
  EXPECT_THAT(refusal({"--hosts", "a,b"}), HasSubstr("did you mean '--host'"));
  EXPECT_THAT(refusal({"--tune", "--explain"}), HasSubstr("--tune takes 1 value"));
  EXPECT_THAT(refusal({"python"}), HasSubstr("a command goes after '--'"));
  EXPECT_THAT(lines_of(run(1, {"--mpirun", "--timeout 300 -x A=b", "--mca", "x", "-n"}) + shell("echo $A $OMPI_MCA_x")),
              ElementsAre("b -n"));
}

/// Linux's hexadecimal for each address beyond loopback on which a process listens.
Words public_listeners(int pid) {
  std::set<std::string> sockets;
  for (const auto& entry : std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", pid))) {
    std::error_code closed;
    sockets.insert(std::filesystem::read_symlink(entry, closed));
  }
  Words addresses;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream file(table);
    for (std::string line; std::getline(file, line);) {
      const std::vector<std::string_view> fields = base::words(line);
      const bool listens = fields[3] == "0A" && sockets.contains(fmt::format("socket:[{}]", fields[9]));
      if (listens && !fields[1].starts_with("0100007F:")) addresses.emplace_back(fields[1]);
    }
  }
  return addresses;
}

TEST(OneHost, RanksListenBeyondLoopbackOnlyIfTheUserAsks) {
  const auto listeners = [](const Words& launcher) {
    const RunningJob job(Words{"env", "-u", "OMPI_MCA_btl"} + launcher + ringside() +
                         Words{"train", "--steps", "100000000", "--data", "synthetic:shape=8", "--log", "log"});
    EXPECT_TRUE(job.makes({"log/metrics.jsonl"})) << job.read("stderr");
    Words all;
    for (const int pid : job.processes()) {
      if (base::process_variable(pid, "OMPI_COMM_WORLD_RANK")) all = all + public_listeners(pid);
    }
    return all;
  };
  EXPECT_THAT(listeners(mpirun(2)), IsEmpty());
  EXPECT_THAT(listeners(run(2, {"--mca", "btl", "^openib"})), IsEmpty());
  EXPECT_THAT(listeners(run(2, {"--mca", "btl", "self,vader,tcp"})), Not(IsEmpty()));
}

class HostNumbers : public Rig {};

TEST_F(HostNumbers, ComeFromSlurm) {
  EXPECT_THAT(lines_of(rig("mini-slurm") + in_another_jobs_shell(left_by_torchrun()) +
                       Words{"srun", "-w", "n[2,4]", "-N2", "-n3"} + exec() + show_numbers()),
              UnorderedElementsAre("0/3 0/2 0/2 0 0 n2", "1/3 1/2 0/2 1 0 n2", "2/3 0/1 1/2 2 1 n2"));
}

TEST_F(HostNumbers, ComeFromRunWhereverRanksGo) {
  EXPECT_THAT(
      lines_of(rig("two-racks") + in_another_jobs_shell({"MASTER_ADDR=old"}) + run(4, {"-H", "b2:1,a2:2,b1:1"}) +
               show_numbers()),
      UnorderedElementsAre("0/4 0/1 0/3 0 0 b2", "1/4 0/2 1/3 1 1 b2", "2/4 1/2 1/3 2 1 b2", "3/4 0/1 2/3 3 2 b2"));
  EXPECT_THAT(
      lines_of(rig("two-racks") + run(2, {"--map-by", "node"}) + shell("echo $GROUP_RANK ${NCCL_SOCKET_IFNAME-any}")),
      UnorderedElementsAre("0 any", "1 any"));
}

TEST_F(HostNumbers, ShowWhereRankZeroIsWhenMpirunsHostHasNone) {
  for (const Words& options : {Words{"-np", "3", "-H", "b2,a2,b1"}, {"-np", "3", "-H", "b2:2,b1:1"}}) {
    EXPECT_THAT(lines_of(rig("two-racks") + Words{"mpirun"} + options + exec() + shell("echo $MASTER_ADDR")),
                ElementsAre("b2", "b2", "b2"));
  }
}

TEST_F(HostNumbers, AreWorkedOutUnderAPlainMpirun) {
  const auto hosts = [](const Words& options) {
    return lines_of(rig("two-racks") + Words{"mpirun"} + options + exec() + shell("echo $(uname -n)=$GROUP_RANK"));
  };
  EXPECT_THAT(hosts({"-np", "4", "-H", "a1:1,b1:2,b2:1"}), UnorderedElementsAre("a1=0", "b1=1", "b1=1", "b2=2"));
  EXPECT_THAT(hosts({"-np", "4", "-H", "b1:2,b2:2"}), UnorderedElementsAre("b1=0", "b1=0", "b2=1", "b2=1"));
  EXPECT_THAT(hosts({"-np", "6", "-H", "a2:2,b1:2,b2:2", "--map-by", "node"}),
              UnorderedElementsAre("a2=0", "a2=0", "b1=1", "b1=1", "b2=2", "b2=2"));
}

}  // namespace
}  // namespace ringside::test

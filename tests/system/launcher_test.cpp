#include <sys/wait.h>

#include <csignal>

#include "platform/topology/placement/binding.hpp"
#include "runtime/launcher/process.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/descriptions.hpp"
#include "tests/support/files.hpp"
#include "tests/support/machines.hpp"
#include "tests/system/launching.hpp"
#include "tests/system/rig.hpp"
#include "tests/system/standin.hpp"

namespace ringside::test {
namespace {

using testing::UnorderedElementsAre;

constexpr const char* kWhoAmI =
    "echo $RANK/$WORLD_SIZE $LOCAL_RANK $(sed -n 's/Cpus_allowed_list:.//p' /proc/self/status)";

/// What `kWhoAmI` should print for a rank that is `local` of `local_ranks` on its host.
std::string planned(const std::string& rank, int local, int local_ranks) {
  const auto plan = run_command(ringside() + Words{"plan", "--json", "--ranks", std::to_string(local_ranks)}).json();
  return rank + " " + std::to_string(local) + " " + plan.at("ranks").at(local).at("cpus").get<std::string>();
}

TEST(Exec, BecomesItsCommandAndLeavesNoParent) {
  const auto pids = lines_of(Words{"sh", "-c", R"(echo $$; exec "$@")", "sh"} + exec() + shell("echo $$"));
  EXPECT_EQ(pids.at(0), pids.at(1));
  EXPECT_EQ(run_command(exec() + shell("exit 42")).status, 42);
  EXPECT_EQ(run_command(exec() + Words{"/no/such/program"}).status, 127);
  EXPECT_EQ(run_command(exec() + Words{"/dev/null"}).status, 126);
  EXPECT_EQ(run_command(ringside() + Words{"exec"}).status, 2);
}

TEST(Exec, FollowsThePlanWhateverMpirunsOwnBinding) {
  for (const Words& binding : {Words{}, Words{"--bind-to", "none"}, Words{"--bind-to", "core:overload-allowed"}}) {
    EXPECT_THAT(lines_of(mpirun(1) + binding + exec() + shell(kWhoAmI)), ElementsAre(planned("0/1", 0, 1)));
    EXPECT_THAT(lines_of(mpirun(2) + binding + exec() + exec() + shell(kWhoAmI)),
                UnorderedElementsAre(planned("0/2", 0, 2), planned("1/2", 1, 2)));
  }
  const topology::CpuSet own = topology::current_cpus();
  const std::string last = std::to_string(*std::prev(own.end()));
  EXPECT_THAT(lines_of(Words{"taskset", "-c", last} + exec() + shell(kWhoAmI)), ElementsAre("0/1 0 " + last));
  EXPECT_THAT(lines_of(mpirun(1) + Words{"taskset", "-c", last} + exec() + shell(kWhoAmI)),
              ElementsAre("0/1 0 " + last));
}

TEST(Exec, SetsTheMemoryPolicyAndExplainsItself) {
  if (topology::try_memory_policy()) GTEST_SKIP() << "this container refuses memory policies";
  const Words policy{"head", "-n", "1", "/proc/self/numa_maps"};
  const Result preferred = run_command(exec({"--explain"}) + policy);
  EXPECT_THAT(preferred.out, HasSubstr(" prefer:"));
  EXPECT_THAT(preferred.err,
              AllOf(HasSubstr(", preferred\n"), HasSubstr("  why  "), HasSubstr("export  LOCAL_RANK=0")));
  EXPECT_THAT(run_command(exec({"--memory", "strict"}) + policy).out, HasSubstr(" bind:"));
  EXPECT_THAT(run_command(Words{"env", "OMP_PROC_BIND=true"} + exec() + policy).messages("warning"),
              testing::Contains(HasSubstr("OMP_PROC_BIND")));
}

TEST(Exec, SaysWhenAContainerRefusesMemoryPolicyAndGoesOn) {
  const Words container{built("tests/without_memory_policy")};
  const Result result = run_command(container + exec({"--explain"}) + Words{"true"});
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.err, AllOf(HasSubstr("--cap-add SYS_NICE"), HasSubstr("but the policy was refused"),
                                Not(HasSubstr("binding was refused"))));
  EXPECT_THAT(run_command(container + ringside() + Words{"doctor"}).out, HasSubstr("the kernel refuses memory policy"));
  EXPECT_TRUE(run_command(container + ringside() + Words{"train", "--json", "--steps", "1"})
                  .json()
                  .at("ranks")[0]
                  .at("local_page_fraction")
                  .is_null());
}

TEST(Exec, StartsNeitherMpiNorADevice) {
  for (const Words& command : {exec({"--explain"}), ringside() + Words{"topo"}, ringside() + Words{"plan"}}) {
    EXPECT_THAT(run_command(Words{"env", "LD_DEBUG=files"} + command).err,
                AllOf(HasSubstr("libhwloc"), Not(testing::ContainsRegex("libmpi|libcuda|libopenblas|libOpenCL"))));
  }
}

TEST(Run, PassesArgumentsAndStatusThroughUntouched) {
  const Words awkward{":", "", "--mca", "a", "b", "-np", "--", "$HOME `x` \"é\" *", "=", "--help", "two\nlines"};
  std::string expected;
  for (const std::string& word : awkward) expected += "[" + word + "]";
  EXPECT_EQ(run_command(run(1) + Words{"printf", "[%s]"} + awkward).out, expected);
  EXPECT_EQ(run_command(run(2) + shell("exit $((RANK * 7))")).status, 7);
  EXPECT_EQ(run_command(run(1) + shell("kill -SEGV $$")).status, 128 + SIGSEGV);
  EXPECT_THAT(lines_of(run(2, {"-x", "A=b c", "--scope=node"}) + shell("echo $A")), ElementsAre("b c", "b c"));
  EXPECT_THAT(lines_of(run(2) + shell(kWhoAmI)), UnorderedElementsAre(planned("0/2", 0, 2), planned("1/2", 1, 2)));
  EXPECT_EQ(run_command(ringside() + Words{"run", "--", "true"}).status, 2);
  EXPECT_EQ(lines_of(run(3, {"--cpu-set", "0"}) + shell("echo $RANK")).size(), 3) << "ranks may share named CPUs";
}

TEST(Run, HandsEachSignalToTheRanksAndCanBeAuditedMeanwhile) {
  for (const auto& [signal, name] : {std::pair{SIGINT, "INT"}, {SIGTERM, "TERM"}, {SIGUSR1, "USR1"}}) {
    const Scratch folder;
    const auto has = [&](const std::string& file) { return std::filesystem::exists(folder.path() / file); };
    // A rank takes its time to stop, as one that saves its work does.
    const std::string script =
        R"(cd "$0"; trap 'sleep 0.3; touch saved$RANK; until [ -e saved0 -a -e saved1 ]; do sleep 0.05; done; exit 9' $1
                                  touch ready$RANK; for i in $(seq 600); do sleep 0.1; done)";
    const pid_t job = launcher::start(Words{"env", "--default-signal"} + run(2, {"--quiet"}) + shell(script) +
                                      Words{folder.path(), name});
    EXPECT_TRUE(eventually([&] { return has("ready0") && has("ready1"); }));
    const auto audit =
        nlohmann::json::parse(run_command(ringside() + Words{"doctor", "--json", "--pid", std::to_string(job)}).out);
    EXPECT_GE(audit.at("processes").size(), 1);
    kill(job, signal);
    int status = 0;
    waitpid(job, &status, 0);
    EXPECT_EQ(launcher::exit_status(status), 9) << name;
    EXPECT_TRUE(has("saved0") && has("saved1")) << name;
  }
}

TEST(Plan, KeepsRanksApartOnASharedGpuAndBesideTheAllowedCpus) {
  const Scratch folder;
  topology::Machine machine = make_machine(2, 4, 1, {0, 0, 1, 1});
  const auto ranks = [&](const Words& settings) {
    return run_command(
               settings + ringside() +
               Words{"plan", "--json", "-n2", "--machine", folder.write("host", topology::machine_json(machine))})
        .json()
        .at("ranks");
  };
  const auto sharing = ranks({"env", "CUDA_VISIBLE_DEVICES=2"});
  EXPECT_THAT((Words{sharing[0].at("cpus"), sharing[1].at("cpus")}), ElementsAre("4-5", "6-7"));
  machine.allowed_cpus = cpus("4-7");
  const auto confined = ranks({});
  EXPECT_THAT((std::vector<int>{confined[0].at("gpu"), confined[1].at("gpu")}), ElementsAre(2, 3));
}

TEST(CommandLine, NamesCommonSlips) {
  const auto error = [](const Words& command) { return run_command(command).err; };
  EXPECT_THAT(error(ringside() + Words{"exec", "true"}), HasSubstr("a command goes after '--'"));
  EXPECT_THAT(error(ringside() + Words{"topo", "/dev/null"}), HasSubstr("goes after --machine"));
  EXPECT_THAT(error(ringside() + Words{"doctor", "--pid=1", "--pid=2"}), HasSubstr("--pid"));
  EXPECT_THAT(error(ringside() + Words{"scale", "--", "srun", "x"}), HasSubstr("leave out srun"));
  EXPECT_THAT(error(mpirun(2) + ringside() + Words{"run", "-n2", "--", "true"}), HasSubstr("use 'ringside exec'"));
  for (const Words& command : {Words{"plan"}, {"data", "check", "synthetic:samples=1"}}) {
    const Result full = run_command(Words{"sh", "-c", R"("$0" "$@" >/dev/full)"} + ringside() + command);
    EXPECT_EQ(full.status, 1);
    EXPECT_THAT(full.err, HasSubstr("cannot write standard output"));
  }
}

TEST(Plan, ShowsAPlacementWithoutRunningAnything) {
  const Scratch folder;
  const Words plan = ringside() + Words{"plan", "--json", "--machine", folder.write("smi.txt", kSmi), "--ranks", "2"};
  const auto swapped = run_command(Words{"env", "CUDA_VISIBLE_DEVICES=1,0"} + plan).json();
  EXPECT_EQ(swapped.at("ranks")[0].at("gpu"), 1);
  EXPECT_EQ(swapped.at("ranks")[0].at("numa_node"), 1);
  EXPECT_EQ(swapped.at("ranks")[0].at("cpus"), "2-3,6-7");
  EXPECT_EQ(swapped.at("rings"), nlohmann::json::parse("[[0, 1], [0, 1]]")) << "one for each NVLink";
  const Result missing = run_command(ringside() + Words{"plan", "--machine", "/no/such/file"});
  EXPECT_EQ(missing.status, 2);
  EXPECT_THAT(missing.err, HasSubstr("/no/such/file"));
}

TEST(Topo, AgreesWithHwlocOnThisHost) {
  const auto machine = run_command(ringside() + Words{"topo", "--json"}).json();
  const auto count = [](const char* type) {
    return std::stoul(run_command({"hwloc-calc", "--disallowed", "-N", type, "all"}).out);
  };
  EXPECT_EQ(machine.at("cores").size(), count("core"));
  EXPECT_EQ(machine.at("sockets").size(), count("package"));
  EXPECT_EQ(machine.at("nodes").size(), count("numa"));
}

class Nvml : public OnStandIns {};

TEST_F(Nvml, GivesUuidsLinksAndMigInstances) {
  const auto machine = run_command(on_standins() + ringside() + Words{"topo", "--json"}).json();
  EXPECT_EQ(machine.at("gpus").at(3).at("uuid"), "GPU-00000084-0000-0000-0000-000000000000");
  EXPECT_EQ(machine.at("gpu_links").size(), 6);
  EXPECT_EQ(machine.at("gpu_links").at(0), nlohmann::json::parse(R"({"from": 0, "to": null, "count": 1})"));
  EXPECT_EQ(machine.at("gpu_links").at(1), nlohmann::json::parse(R"({"from": 0, "to": 1, "count": 2})"));
  EXPECT_THAT(
      lines_of(on_standins({"STANDIN_MIG=1", "CUDA_VISIBLE_DEVICES=MIG-1111"}) + exec() + shell("echo $RINGSIDE_GPU")),
      ElementsAre("0000:84:00.0"));
  EXPECT_THAT(run_command(on_standins({"CUDA_VISIBLE_DEVICES=MIG-2222"}) + exec({"--explain"})).err,
              AllOf(HasSubstr("MIG-2222"), HasSubstr("left unbound")));
}

TEST_F(Nvml, FindsLinksToSwitchesHoweverTheDriverShowsThem) {
  const auto links = [](const std::string& form) {
    return run_command(on_standins({"STANDIN_NVLINK=" + form}) + ringside() + Words{"topo", "--json"})
        .json()
        .at("gpu_links");
  };
  const auto pairs = nlohmann::json::parse(R"([{"from": 0, "to": 1, "count": 2}, {"from": 2, "to": 3, "count": 2}])");
  EXPECT_EQ(links("cpu"), pairs);
  const auto with_switches = links("");
  ASSERT_EQ(with_switches.size(), 6);
  for (const char* form : {"all-ones", "hidden", "fields"}) EXPECT_EQ(links(form), with_switches) << form;
}

TEST_F(Nvml, ARankKeepsTheGpuThatExecChose) {
  for (const char* gpus : {"all", "own"}) {
    const auto ranks =
        run_command(on_standins() + run(2, {"--gpus", gpus}) + ringside() + Words{"train", "--json", "--steps", "1"})
            .json()
            .at("ranks");
    EXPECT_EQ(ranks.at(1).at("device_name"), "Stand-in GPU 44");
  }
}

TEST_F(Nvml, OwnGpuComesFromTheSchedulersList) {
  const Words scheduler = on_standins({"CUDA_DEVICE_ORDER=PCI_BUS_ID", "CUDA_VISIBLE_DEVICES=3,1"});
  const auto ranks =
      run_command(scheduler + run(2, {"--gpus", "own"}) + ringside() + Words{"train", "--json", "--steps", "1"})
          .json()
          .at("ranks");
  EXPECT_THAT((Words{ranks.at(0).at("device_name"), ranks.at(1).at("device_name")}),
              ElementsAre("Stand-in GPU 84", "Stand-in GPU 44"));
  EXPECT_THAT(lines_of(scheduler + run(2, {"--gpus", "own"}) + shell("echo $RANK $CUDA_VISIBLE_DEVICES")),
              UnorderedElementsAre("0 3", "1 1"));
}

class Launchers : public Rig {};

TEST_F(Launchers, ExecWorksUnderMpich) {
  EXPECT_THAT(lines_of(Words{"mpiexec.mpich", "-n", "2"} + exec() + shell(kWhoAmI)),
              UnorderedElementsAre(planned("0/2", 0, 2), planned("1/2", 1, 2)));
}

TEST_F(Launchers, ExecWorksUnderSlurm) {
  const Words srun = rig("mini-slurm") + Words{"srun", "-w", "n[2,4]", "-N2", "-n3"};
  EXPECT_THAT(lines_of(srun + exec() + shell(kWhoAmI)),
              UnorderedElementsAre(planned("0/3", 0, 2), planned("1/3", 1, 2), planned("2/3", 0, 1)));
  const auto meeting = lines_of(srun + exec() + shell("echo $MASTER_ADDR:$MASTER_PORT"));
  EXPECT_THAT(meeting, AllOf(testing::SizeIs(3), Each(meeting.at(0)), Each(testing::StartsWith("n2:"))));
}

TEST_F(Launchers, ExecWarnsWhenSlurmWithholdsTheOtherRanksGpus) {
  if (!has_standins()) GTEST_SKIP() << "this build has no CUDA and NCCL back ends";
  // The rig has no device cgroups, so the stand-in shows each task what one would leave it.
  const auto warnings = [](const std::string& option, const std::string& gpus) {
    const Result result =
        run_command(Words{"env", "NODE_GPUS=1"} + rig("mini-slurm") + Words{"srun", "-N1", "-n2", option} +
                    on_standins() + shell("STANDIN_GPUS=" + gpus + R"( exec "$0" "$@")") + exec() + Words{"true"});
    EXPECT_EQ(result.status, 0) << result.err;
    return result.messages("warning");
  };
  const auto names_the_flags = AllOf(HasSubstr("--gpus-per-node"), HasSubstr("--gres-flags=allow-task-sharing"));
  EXPECT_THAT(warnings("--gpus-per-task=1", "4$SLURM_LOCALID"), testing::Contains(names_the_flags));
  EXPECT_THAT(warnings("--gpus-per-task=1", "40,41"), Not(testing::Contains(names_the_flags)));
  EXPECT_THAT(warnings("--gpus-per-node=1", "40"), Not(testing::Contains(names_the_flags)));
}

TEST_F(Launchers, DeviceLocalRankIsTheGpuThatSlurmGaveATask) {
  if (!has_standins()) GTEST_SKIP() << "this build has no CUDA and NCCL back ends";
  const auto told = [](const std::string& option) {
    return lines_of(Words{"env", "NODE_GPUS=1"} + rig("mini-slurm") + Words{"srun", "-N1", "-n2", option} +
                    Words{"env", "LD_LIBRARY_PATH=" + built("tests/standins")} + exec() +
                    shell("echo $RANK $LOCAL_RANK $CUDA_VISIBLE_DEVICES"));
  };
  EXPECT_THAT(told("--gpus-per-task=1"), UnorderedElementsAre("0 0 0", "1 0 1"));
  EXPECT_THAT(told("--gpus-per-node=2"), UnorderedElementsAre("0 0 0,1", "1 1 0,1"));
}

TEST_F(Launchers, DoctorMeasuresDevShm) {
  if (!has_standins()) GTEST_SKIP() << "this build has no CUDA and NCCL back ends";
  const auto doctor = [](const std::string& size) {
    return run_command(Words{"unshare", "--mount"} + shell(R"(mount -t tmpfs -o size=$0 shm /dev/shm && "$@")") +
                       Words{size} + on_standins() + ringside() + Words{"doctor"})
        .out;
  };
  EXPECT_THAT(doctor("64m"), HasSubstr("/dev/shm has 67 MB free, but NCCL needs at least 132 MB there for 4 GPUs"));
  for (const char* size : {"1g", "0"}) EXPECT_THAT(doctor(size), AllOf(Not(IsEmpty()), Not(HasSubstr("/dev/shm"))));
}

TEST_F(Launchers, RunStartsRanksOnSeveralHosts) {
  EXPECT_THAT(lines_of(rig("two-racks") + run(3, {"-H", "b1:2,a2:1"}) +
                       Words{"sh", "-c", "echo $RANK $LOCAL_RANK $(uname -n) $MASTER_ADDR \"$0\"", "a : 'b'"}),
              UnorderedElementsAre("0 0 b1 b1 a : 'b'", "1 1 b1 b1 a : 'b'", "2 0 a2 b1 a : 'b'"));
}

}  // namespace
}  // namespace ringside::test

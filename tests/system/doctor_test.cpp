#include <unistd.h>

#include "platform/topology/machine/formats/machine_file.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/corpus.hpp"
#include "tests/support/files.hpp"
#include "tests/support/machines.hpp"
#include "tests/system/rig.hpp"
#include "tests/system/standin.hpp"

namespace ringside::test {
namespace {

/// The errors and warnings about GPUs, which leaves out those about the settings of the host that runs the test.
std::vector<std::string> gpu_problems(const Result& result) {
  std::vector<std::string> messages;
  const auto document = nlohmann::json::parse(result.out);
  for (const auto& finding : document.at("findings")) {
    const std::string message = finding.at("message");
    if (finding.at("severity") != "info" && message.find("GPU") != std::string::npos &&
        message.find("locality") == std::string::npos)
      messages.push_back(message);
  }
  if (!messages.empty()) {
    EXPECT_EQ(result.status, 1);
  }
  return messages;
}

class DoctorOnStandIns : public OnStandIns {
 protected:
  static Words on_like_gpus(const Words& settings = {}) {
    return on_standins(Words{"STANDIN_MODEL=Stand-in"} + settings) + ringside();
  }
  [[nodiscard]] std::string save_host() const {
    return folder.write("good.json", run_command(on_like_gpus() + Words{"topo", "--json"}).out);
  }

  Scratch folder;
};

TEST_F(DoctorOnStandIns, FindsFaultyGpus) {
  const auto found = [](const Words& settings) {
    return gpu_problems(run_command(on_like_gpus(settings) + Words{"doctor", "--json"}));
  };
  EXPECT_THAT(found({"STANDIN_THROTTLE=43=0x1,44=0x4"}), IsEmpty());
  EXPECT_THAT(found({"STANDIN_FAULTS=nvmlDeviceGetTotalEccErrors=3,nvmlDeviceGetRemappedRows=3,"
                     "nvmlDeviceGetCurrentClocksEventReasons=3"}),
              IsEmpty());
  EXPECT_THAT(found({"STANDIN_ECC=44=2", "STANDIN_REMAP=83=2,84=1", "STANDIN_THROTTLE=43=0x48"}),
              ElementsAre(HasSubstr("0000:44:00.0 has had 2 uncorrected ECC errors"),
                          HasSubstr("0000:83:00.0 has failed to remap"),
                          HasSubstr("0000:43:00.0 is throttled (thermal): 990 MHz of 1980"),
                          HasSubstr("0000:84:00.0 waits for a reset")));
  EXPECT_THAT(found({"STANDIN_DEAD_LINKS=83=8", "RINGSIDE_MACHINE=" + save_host()}),
              ElementsAre(HasSubstr("GPU 0000:83:00.0 has 2 NVLinks")))
      << "a description from better days hides nothing";
  EXPECT_THAT(found({"STANDIN_GPUS=43", "STANDIN_DEAD_LINKS=15", "STANDIN_MODEL=NVIDIA H200"}), IsEmpty());
}

TEST_F(DoctorOnStandIns, LearnsAnyProcesssGpusFromTheDriver) {
  const std::string pid = std::to_string(getpid());
  std::string others;
  for (int other = 0; other < 40; ++other) others += "0,";
  const auto gpus = [&](const std::string& listed) {
    const Result result =
        run_command(on_like_gpus({"STANDIN_PROCESSES=" + listed}) + Words{"doctor", "--json", "--pid", pid});
    return nlohmann::json::parse(result.out).at("processes")[0].at("gpus");
  };
  EXPECT_EQ(gpus(others + "83=" + pid), nlohmann::json({"0000:83:00.0"}));
  EXPECT_EQ(gpus(others), nlohmann::json::array());
}

TEST_F(DoctorOnStandIns, ComparesThisHostWithAKnownGoodOneAndCopiesToItsGpus) {
  const std::string drain = folder.path() / "drain";
  const Words expect{"doctor", "--json", "--size", "64K", "--expect", save_host(), "--drain", drain};
  const Result sound = run_command(on_like_gpus({"STANDIN_PROCESSES=84=1"}) + expect);
  EXPECT_THAT(gpu_problems(sound), IsEmpty());
  EXPECT_EQ(nlohmann::json::parse(sound.out).at("hosts")[0].at("copies").size(), 3);
  EXPECT_THAT(sound.out, HasSubstr("no copy was measured for GPU 0000:84:00.0 (another process is using it)"));
  EXPECT_THAT(gpu_problems(run_command(on_like_gpus({"STANDIN_DEAD_LINKS=8"}) + expect)),
              AllOf(testing::SizeIs(4), Each(HasSubstr("has 2 NVLinks, where the known good host has 3"))));
  EXPECT_THAT(gpu_problems(run_command(on_like_gpus({"STANDIN_FAULTS=cudaMemcpyAsync#1=214"}) + expect)),
              ElementsAre(HasSubstr("a copy to GPU 0000:43:00.0 failed")));
  const Result lost = run_command(on_like_gpus({"STANDIN_LOST=44"}) + expect);
  EXPECT_THAT(gpu_problems(lost),
              testing::IsSupersetOf({HasSubstr("it lacks GPU 0000:44:00.0"), HasSubstr("GPU 1 is lost")}));
  EXPECT_EQ(read_file(drain), run_command({"uname", "-n"}).out);
}

TEST(DoctorCommand, ComparesTwoDescriptionsAndRefusesWhatItCannotDo) {
  const Scratch folder;
  const std::string text = topology::machine_json(make_machine(1, 2, 1, {0, 0}));
  const std::string good = folder.write("good.json", text);
  const std::string bad = folder.write("bad.json", topology::machine_json(make_machine(1, 2, 1, {0})));
  const Words doctor = ringside() + Words{"doctor", "--expect"};
  EXPECT_EQ(run_command(doctor + Words{bad, "--machine", good}).out, "No problems found.\n");
  const Result lacking = run_command(doctor + Words{good, "--machine", bad});
  EXPECT_EQ(lacking.status, 1);
  EXPECT_THAT(lacking.out, HasSubstr("error: it has 1 GPU, where the known good host has 2"));
  const auto refusal = [](const Words& command) {
    const Result result = run_command(command);
    EXPECT_EQ(result.status, 2);
    return result.err;
  };
  EXPECT_THAT(refusal(doctor + Words{folder.path() / "absent.json"}), HasSubstr("absent.json"));
  EXPECT_THAT(refusal(doctor + Words{good, "--drain", good}), HasSubstr("--drain"));
  EXPECT_EQ(read_file(good), text);
  EXPECT_THAT(refusal(doctor + Words{good, "--pid", "1"}), HasSubstr("excludes"));
  EXPECT_THAT(refusal(ringside() + Words{"doctor", "--drain", bad}), HasSubstr("--expect"));
}

TEST_F(Corpus, DoctorFindsNoFaultyLinkInARealHostAndAcceptsEachAsItsOwnModel) {
  int hosts = 0;
  for (const char* kind : {"hwloc", "nccl", "smi"}) {
    for (const auto& file : std::filesystem::directory_iterator(corpus(kind))) {
      const Words doctor = ringside() + Words{"doctor", "--machine", file.path()};
      const Result alone = run_command(doctor);
      if (alone.status == 2 || alone.out.find("the NCCL topology file") != std::string::npos) continue;
      EXPECT_THAT(alone.out, Not(testing::ContainsRegex("(NVLink|xGMI|RDMA|PCIe)"))) << file;
      EXPECT_EQ(run_command(doctor + Words{"--expect", file.path()}).status, 0) << file;
      ++hosts;
    }
  }
  EXPECT_GT(hosts, 20);
}

/// Each host has one stand-in GPU. The time of a copy to it is a set delay, and the rig sets the links' rates.
class DoctorOnRigs : public Rig {
 protected:
  void SetUp() override {
    Rig::SetUp();
    if (!has_standins()) GTEST_SKIP() << "this build has no CUDA and NCCL back ends";
  }

  /// `plant` is shell code that each rank runs first.
  [[nodiscard]] Words accept(const std::string& plant) const {
    const Words host = on_standins({"STANDIN_GPUS=83", "STANDIN_FAR_MS=30"});
    const std::string good = folder.write("good.json", run_command(host + ringside() + Words{"topo", "--json"}).out);
    return host + Words{"sh", "-c", plant + "\nexec \"$@\"", "sh"} + ringside() +
           Words{"doctor", "--expect", good, "--drain", folder.path() / "drain", "--size", "64K"};
  }
  [[nodiscard]] std::string drained() const { return read_file(folder.path() / "drain"); }

  Scratch folder;
};

TEST_F(DoctorOnRigs, AcceptsSoundHostsAcrossAThinUplink) {
  folder.write("drain", "from before\n");
  const auto result =
      run_command(rig("two-racks") + mpirun(8) + Words{"-H", "a1:2,a2:2,b1:2,b2:2"} + accept("") + Words{"--json"})
          .json();
  EXPECT_EQ(drained(), "");
  ASSERT_EQ(result.at("hosts").size(), 4);
  EXPECT_EQ(result.at("hosts")[2].at("name"), "b1");
  EXPECT_EQ(result.at("hosts")[2].at("links")[0].at("host"), "a2");
}

TEST_F(DoctorOnRigs, DrainsTheHostsWithASlowCardAndASlowGpuAndNoOther) {
  const Result result = run_command(rig("two-racks") + mpirun(4) + accept(R"(case $(uname -n) in
    a2) tc qdisc change dev eth0 root tbf rate 40mbit burst 128k latency 50ms ;;
    b2) export STANDIN_FAR_MS=120 ;; esac)") +
                                    Words{"--seconds", "0.25"});
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(drained(), "a2\nb2\n") << result.out;
  EXPECT_THAT(result.out,
              testing::ContainsRegex(
                  "\na1 .* ok\na2 .* drain: its best link .*\nb1 .* ok\nb2 .* drain: copies to GPU 0000:83:00.0"));
  EXPECT_THAT(result.messages("error"), ElementsAre(HasSubstr("2 of 4 hosts failed: a2,b2")));
}

TEST_F(DoctorOnRigs, UnderSlurmItsListDrainsAHostThatPlaceThenLeavesOutWithTheBusyOne) {
  const std::string script = R"sh(ringside=$1 list=$2; shift 2
    srun -N2 "$@" 2>&1 | grep -q 'needs MPI' || exit 3
    srun --mpi=pmix -w n1,n2 "$@" >&2 && exit 4
    scontrol update nodename="$(paste -sd, "$list")" state=drain reason=doctor
    scontrol show topology | salloc -Q -w n3 "$ringside" fabric place - --slurm --count 2 --nodelist)sh";
  const Result result = run_command(
      rig("mini-slurm") + Words{"sh", "-c", script, "sh", ringside().front(), folder.path() / "drain"} +
      accept("[ $SLURMD_NODENAME != n2 ] || mount -t tmpfs -o size=16m shm /dev/shm") + Words{"--seconds", "0.05"});
  EXPECT_EQ(drained(), "n2\n");
  EXPECT_EQ(result.out, "n[1,4]\n") << result.err;
  EXPECT_THAT(result.err, AllOf(HasSubstr("drain: /dev/shm has"), HasSubstr("left out n2 (drain"),
                                HasSubstr("left out n3 (mixed in Slurm)")));
}

}  // namespace

}  // namespace ringside::test

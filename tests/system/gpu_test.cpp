// The product's own CUDA, cuBLAS, NVML and NCCL calls, against tests/standins. No GPU is involved.

#include <set>
#include <sstream>

#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"
#include "tests/system/standin.hpp"

namespace ringside::test {
namespace {

using testing::Contains;

class Gpu : public OnStandIns {
 protected:
  Gpu() {
    write_pictures(data, "train", 300);
    write_pictures(data, "t10k", 21);
  }

  [[nodiscard]] Words train(const Words& options = {}) const {
    return ringside() + Words{"train", "--json", "--data", data.path(), "--global-batch", "33", "--steps", "20"} +
           options;
  }

  /// Two ranks, of which the second has faults.
  [[nodiscard]] Result train_with_faults(const std::string& faults, const Words& options = {}) const {
    return run_command(mpirun(1) + on_standins() + train(options) + Words{":", "-np", "1"} +
                       on_standins({"STANDIN_FAULTS=" + faults}) + train(options));
  }

  /// A rank for each letter, which names its host. Hosts are chained in the alphabet's order, from rank 0's on.
  static Words on_hosts(const std::string& hosts, const Words& settings = {}) {
    const char* script = R"(host=$(echo "$0" | cut -c $((OMPI_COMM_WORLD_RANK + 1)))
                            NCCL_HOSTID=$host SLURM_TOPOLOGY_ADDR=switch.$host exec "$@")";
    return mpirun(static_cast<int>(hosts.size())) + on_standins(settings) + Words{"sh", "-c", script, hosts};
  }

  static Words bench_once(const Words& options) {
    return ringside() + Words{"bench", "allreduce", "--json", "-b", "1001", "-e", "1001", "-n", "2"} + options;
  }

  static void expect_failure(const Result& result, const std::string& cause, int status = 1) {
    EXPECT_EQ(result.status, status) << result.err;
    EXPECT_THAT(result.messages("error"), Contains(HasSubstr(cause))) << result.err;
    EXPECT_THAT(result.err, Not(HasSubstr("breach")));
  }

  std::set<std::string> lines_of(const char* name) const {
    std::istringstream text(read_file(data.path() / name));
    std::set<std::string> lines;
    for (std::string line; std::getline(text, line);) lines.insert(line);
    return lines;
  }

  Scratch data;
};

TEST_F(Gpu, KeepsEveryContract) {
  for (const int ranks : {1, 2, 4}) {
    const Result result =
        run_command(mpirun(ranks) + on_standins({"RINGSIDE_DEVICE=cuda"}) +
                    Words{built("tests/contract_tests"),
                          ranks == 1 ? "--gtest_filter=*" : "--gtest_filter=Communicator*:Training*"});
    EXPECT_EQ(result.status, 0) << ranks << result.out << result.err;
  }
}

TEST_F(Gpu, StaysNonBlockingWhateverNcclIsTold) {
  const Words settings{"NCCL_COMM_BLOCKING=1", "STANDIN_FAULTS=ncclBlockingCall=5"};
  const auto report = run_command(mpirun(2) + on_standins(settings) + train()).json();
  EXPECT_THAT(report.at("warnings").dump(), HasSubstr("NCCL_COMM_BLOCKING=1 is ignored"));
}

TEST_F(Gpu, BlocksOnRequestAndStillHasADeadline) {
  const auto sweep =
      run_command(mpirun(2) + on_standins({"RINGSIDE_OVERRIDE=blocking=on"}) + bench_once({"--agreed", "--compare"}));
  EXPECT_THAT(sweep.json().at("transport").get<std::string>(), testing::EndsWith(", blocking"));
  EXPECT_EQ(sweep.json().at("agreed"), true);
  // The first call makes the communicator, so this is the seventh collective.
  const Words stuck{"RINGSIDE_OVERRIDE=blocking=on", "STANDIN_FAULTS=ncclBlockingCall#8=hang"};
  expect_failure(run_command(mpirun(2) + on_standins(stuck) + train({"--timeout", "3"})),
                 "step 2: all-reduce has not finished after 3 s");
}

TEST_F(Gpu, OutlivesAnNvmlThatLacksOptionalCalls) {
  const Words old_driver = on_standins({"STANDIN_FAULTS=nvmlDeviceGetMaxMigDeviceCount=13"});
  EXPECT_EQ(run_command(old_driver + train()).json().at("ranks")[0].at("device"), "cuda");
}

TEST_F(Gpu, FourRanksMatchTheCpusLossEachOnItsOwnGpu) {
  const Words fashion_mnist = ringside() + Words{"train", "--json", "--steps", "20"};
  const auto cpu = run_command(fashion_mnist).json();
  const auto report = run_command(mpirun(4) + on_standins() + fashion_mnist).json();
  EXPECT_NEAR(report.at("loss").get<double>() / cpu.at("loss").get<double>(), 1, 1e-4);
  EXPECT_NEAR(report.at("accuracy"), cpu.at("accuracy"), 0.001);
  EXPECT_EQ(report.at("evaluated"), 10'000);
  EXPECT_THAT(report.at("transport").get<std::string>(), testing::StartsWith("NCCL 2."));
  std::vector<std::string> devices;
  for (const auto& rank : report.at("ranks")) {
    devices.push_back(rank.at("gpu").get<std::string>() + " " + rank.at("device_name").get<std::string>());
    EXPECT_EQ(rank.at("weights_digest"), report.at("weights_digest"));
    EXPECT_EQ(rank.at("pinned"), true);
  }
  EXPECT_THAT(devices, ElementsAre("0000:43:00.0 Stand-in GPU 43", "0000:44:00.0 Stand-in GPU 44",
                                   "0000:83:00.0 Stand-in GPU 83", "0000:84:00.0 Stand-in GPU 84"));
}

TEST_F(Gpu, KeepsTheCommunicatorsContractInEveryRingMode) {
  // Listed like this, the ranks' order is not the ring's.
  const Words shuffled{"CUDA_DEVICE_ORDER=PCI_BUS_ID", "CUDA_VISIBLE_DEVICES=2,0,3,1"};
  for (const std::string mode : {"planned", "rank-order", "forced", "explicit"}) {
    const Result result = run_command(mpirun(4) + on_standins(shuffled + Words{"CONTRACT_RINGS=" + mode}) +
                                      Words{built("tests/contract_tests"), "--gtest_filter=Communicator*"});
    EXPECT_EQ(result.status, 0) << mode << result.out << result.err;
  }
}

TEST_F(Gpu, ForcedRingsAreTheOnesThatNcclBuilds) {
  // NVLinks join the GPUs as 0-2-1-3, which is not the order that the stand-in would take.
  auto machine = run_command(on_standins() + ringside() + Words{"topo", "--json"}).json();
  machine["gpu_links"] = nlohmann::json::parse(
      R"([{"from": 0, "to": 2}, {"from": 2, "to": 1}, {"from": 1, "to": 3}, {"from": 3, "to": 0}])");
  const Words described =
      mpirun(4) + on_standins({"RINGSIDE_MACHINE=" + data.write("machine.json", machine.dump()).string()});
  const auto forced = run_command(described + train({"--steps", "1", "--rings", "forced", "--check-rings"})).json();
  EXPECT_EQ(forced.at("built_rings"), nlohmann::json::parse("[[0, 2, 1, 3], [0, 3, 1, 2]]"));
  EXPECT_THAT(forced.at("warnings").dump(), Not(HasSubstr("NCCL")));
  const auto planned = run_command(described + train({"--steps", "1", "--check-rings"})).json();
  EXPECT_THAT(planned.at("warnings").dump(),
              HasSubstr("NCCL built the rings [[0,1,2,3]], where the plan has [[0,2,1,3],[0,3,1,2]]"));
  EXPECT_EQ(run_command(described + bench_once({"--compare"})).json().at("comparison").size(), 4);

  const Words own_hosts = on_hosts("abc");
  EXPECT_EQ(
      run_command(own_hosts + train({"--steps", "1", "--rings", "forced", "--check-rings"})).json().at("built_rings"),
      nlohmann::json::parse("[[0, 1, 2]]"));
  expect_failure(run_command(mpirun(2) + on_standins({"STANDIN_NCCL_VERSION=23007"}) + train({"--rings", "forced"})),
                 "checked only for NCCL 2.28, and this is 2.30.7", 2);
}

TEST_F(Gpu, ForcesRingsAcrossHostsAfterOtherCommunicators) {
  // The first communicator numbers the ranks otherwise than the forced one, and the user has a setting of their own.
  const auto sides = run_command(on_hosts("acb", {"NCCL_ALGO=tree"}) +
                                 bench_once({"--rings", "rank-order", "--compare", "--check-rings"}))
                         .json()
                         .at("comparison");
  ASSERT_EQ(sides.size(), 4);
  EXPECT_EQ(sides[1].at("built_rings"), nlohmann::json::parse("[[0, 1, 2]]"));
  EXPECT_EQ(sides[3].at("name"), "forced");
  EXPECT_EQ(sides[3].at("built_rings"), nlohmann::json::parse("[[0, 2, 1]]"));
}

TEST_F(Gpu, AllRanksRefuseForcedRingsIfOneDoes) {
  // NCCL then dumps its graphs on rank 0 alone.
  const Words own_dump{"NCCL_GRAPH_DUMP_FILE=" + (data.path() / "dump").string()};
  const Result result = run_command(on_hosts("ab", own_dump) + bench_once({"--compare"}));
  EXPECT_EQ(result.json().at("comparison").size(), 3);
  EXPECT_THAT(result.messages("warning"), Contains(testing::ContainsRegex("rank 1 on .*: NCCL did not dump")));
  EXPECT_THAT(read_file(data.path() / "dump"), HasSubstr("<graphs"));
  expect_failure(run_command(on_hosts("ab", {"STANDIN_CARDS=nvlink"}) + bench_once({"--rings", "forced"})),
                 "(multi-node NVLink), so its rings cannot be forced", 2);
}

TEST_F(Gpu, ForcedRingsEnterByTheirGpusCardsAndStayOnTheirRails) {
  // The stand-in checks the cards. It would build 0-1-2-3 by itself, and here the plan has 1-0-3-2.
  const Words shuffled{"CUDA_DEVICE_ORDER=PCI_BUS_ID", "CUDA_VISIBLE_DEVICES=1,0,3,2"};
  for (const Words& cards :
       {Words{"STANDIN_CARDS=pxn"}, {"STANDIN_CARDS=crossed"}, {"STANDIN_CARDS=crossed", "NCCL_CROSS_NIC=0"}}) {
    const Result result =
        run_command(on_hosts("aabb", shuffled + cards) + bench_once({"--rings", "forced", "--check-rings"}));
    EXPECT_EQ(result.json().at("built_rings").size(), 1) << cards.back();
    EXPECT_THAT(result.err, Not(HasSubstr("NCCL"))) << cards.back();
  }
}

TEST_F(Gpu, GathersAndScattersWithNcclsOwnCollectivesInAnyOrderOfHosts) {
  const Words settings{"CUDA_DEVICE_ORDER=PCI_BUS_ID", "CUDA_VISIBLE_DEVICES=2,0,3,1", "STANDIN_FAULTS=ncclSend=5"};
  for (const char* hosts : {"aaaa", "acbb"}) {
    const Result result = run_command(on_hosts(hosts, settings) +
                                      Words{built("tests/contract_tests"), "--gtest_filter=*EveryCollective*"});
    EXPECT_EQ(result.status, 0) << hosts << result.out << result.err;
  }
}

TEST_F(Gpu, CheckingRingsKeepsNcclsLog) {
  EXPECT_THAT(train_with_faults("ncclKernel#7=6", {"--check-rings"}).err, HasSubstr("NCCL WARN the stand-in's"));
  const Words logging{"NCCL_DEBUG=INFO", "NCCL_DEBUG_FILE=" + (data.path() / "100%%").string()};
  const Words checking = bench_once({"--check-rings"});
  const Result result =
      run_command(mpirun(1) + on_standins(logging) + checking + Words{":", "-np", "1"} + on_standins() + checking);
  EXPECT_EQ(result.json().at("built_rings"), nlohmann::json::parse("[[0, 1]]"));
  EXPECT_THAT(read_file(data.path() / "100%"), HasSubstr("NCCL INFO Init COMPLETE"));
  EXPECT_THAT(result.err, Not(HasSubstr("NCCL INFO")));
}

TEST_F(Gpu, NamesTheRemedyWhenNcclCannotConnect) {
  // Docker's default holds the pools of two ranks.
  EXPECT_EQ(run_command(on_hosts("ab", {"STANDIN_SHM_MIB=64"}) + bench_once({})).status, 0);
  expect_failure(run_command(on_hosts("abc", {"STANDIN_SHM_MIB=64"}) + bench_once({})), "--shm-size=1g");
  // As under a device cgroup for each task.
  expect_failure(run_command(mpirun(1) + on_standins({"STANDIN_GPUS=43"}) + train() + Words{":", "-np", "1"} +
                             on_standins({"STANDIN_GPUS=44"}) + train()),
                 "--gres-flags=allow-task-sharing");
}

TEST_F(Gpu, RanksThatDisagreeAreNamedBeforeNcclIsCalled) {
  const auto bench = [](const char* type) {
    return on_standins() + ringside() + Words{"bench", "allreduce", "-b", "4K", "-e", "4K", "-d", type};
  };
  // Many times, since a rank that exited at once would now and then get the other killed before it had spoken.
  for (int attempt = 0; attempt < 20; ++attempt) {
    expect_failure(run_command(mpirun(1) + bench("float") + Words{":", "-np", "1"} + bench("int32")),
                   "called all-reduce of 1024 int32 (sum)");
  }
}

TEST_F(Gpu, FollowsTheVisibleDevices) {
  const auto gpu_of = [&](const Words& settings) {
    return run_command(on_standins(settings) + train({"--steps", "1"}))
        .json()
        .at("ranks")[0]
        .at("device_name")
        .get<std::string>();
  };
  EXPECT_EQ(gpu_of({"CUDA_DEVICE_ORDER=PCI_BUS_ID", "CUDA_VISIBLE_DEVICES=2,0"}), "Stand-in GPU 83");
  EXPECT_EQ(gpu_of({"CUDA_VISIBLE_DEVICES=GPU-00000044"}), "Stand-in GPU 44");
  EXPECT_THAT(gpu_of({"CUDA_VISIBLE_DEVICES="}), HasSubstr("OpenBLAS"));
  EXPECT_EQ(gpu_of({"STANDIN_FAULTS=nvmlDeviceGetHandleByIndex_v2#1=4"}), "Stand-in GPU 44");
  expect_failure(run_command(on_standins({"CUDA_VISIBLE_DEVICES=0"}) + train()), "set CUDA_DEVICE_ORDER=PCI_BUS_ID");
  expect_failure(run_command(on_standins({"CUDA_VISIBLE_DEVICES=9"}) + train()), "not one of the 4 GPUs", 2);
}

TEST_F(Gpu, AnUnusableOneIsAnErrorAndNeverARunOnTheCpu) {
  for (const auto& [setting, cause] :
       {std::pair{"STANDIN_DRIVER=11040", "the driver is too old: it supports CUDA 11.4"},
        {"STANDIN_FAULTS=cudaSetDevice=46", "it is busy"},
        {"STANDIN_FAULTS=cudaSetDevice=2", "it is out of memory"},
        {"STANDIN_MEMORY_MIB=4", "is out of memory: "},
        {"STANDIN_FAULTS=cudaFuncGetAttributes=209", "no code for it"},
        {"STANDIN_FAULTS=nvmlInit_v2=18", "Driver/library version mismatch"}}) {
    const Result result = run_command(on_standins({setting}) + train());
    expect_failure(result, cause);
    EXPECT_EQ(result.out, "");
  }
  const Result crowded = run_command(mpirun(3) + on_standins({"STANDIN_GPUS=84,43"}) + train());
  expect_failure(crowded, "more ranks than GPUs", 2);
  EXPECT_EQ(crowded.messages("error").size(), 1);
  expect_failure(train_with_faults("nvmlInit_v2=9"), "has a usable GPU but rank 1");
  expect_failure(run_command(on_standins({"STANDIN_FAULTS=nvmlInit_v2=9"}) + train({"--device", "cuda"})),
                 "cannot use CUDA");
}

TEST_F(Gpu, RanksMustHaveOneVersionOfNccl) {
  expect_failure(run_command(mpirun(1) + on_standins() + train() + Words{":", "-np", "1"} +
                             on_standins({"STANDIN_NCCL_VERSION=21803"}) + train()),
                 "has 2.18.3");
}

TEST_F(Gpu, ARunOnTheCpuLoadsNoneOfNvidiasLibraries) {
  const auto loaded = [&](const char* device) {
    return run_command(on_standins({"LD_DEBUG=files"}) + train({"--steps", "1", "--device", device})).err;
  };
  EXPECT_THAT(loaded("cpu"), Not(testing::ContainsRegex("libcudart|libcublas|libnccl")));
  EXPECT_THAT(loaded("cuda"), AllOf(HasSubstr("libcublas"), Not(HasSubstr("libnccl"))));
}

/// The calls come from a log of a real run, so a new one is covered as soon as the product makes it.
TEST_F(Gpu, EveryCallsFailureEndsTheRunAndIsNamed) {
  const Words one_step{"--steps", "1"};
  ASSERT_EQ(
      run_command(mpirun(2) + on_standins({"STANDIN_CALLS=" + (data.path() / "calls").string()}) + train(one_step))
          .status,
      0);
  std::set<std::string> calls = lines_of("calls");
  calls.erase("ncclKernel");
  calls.erase("ncclBootstrap");
  // The report only lacks what these would have shown.
  for (const char* reading : {"ClockInfo", "MaxClockInfo", "CurrentClocksEventReasons", "ComputeRunningProcesses",
                              "UtilizationRates", "HandleByPciBusId_v2"})
    calls.erase(std::string("nvmlDeviceGet") + reading);
  ASSERT_GE(calls.size(), 35);
  for (const std::string& call : calls) {
    SCOPED_TRACE(call);
    const Words failing = on_standins({"STANDIN_FAULTS=" + call + "#1=999"});
    const bool needs_peer =
        call.starts_with("nccl") || call.find("NvLink") != std::string::npos || call == "cudaStreamIsCapturing";
    const Words launcher = needs_peer ? mpirun(2) : Words{};
    expect_failure(run_command(launcher + failing + train(one_step)), call.substr(0, call.rfind("_v")));
  }
}

TEST_F(Gpu, TheReportHasWhatNvmlShowsAndOutlivesItsFailures) {
  const auto usage_with = [&](const std::string& setting) {
    return run_command(on_standins({setting}) + train()).json()["ranks"][0]["usage"]["gpu"];
  };
  const auto shared = usage_with("STANDIN_PROCESSES=self,7,8");
  EXPECT_EQ(shared["other_processes"], 2);
  EXPECT_EQ(shared["max_clock"], 1980);
  EXPECT_EQ(usage_with("STANDIN_FAULTS=nvmlDeviceGetMaxClockInfo=15")["max_clock"], nullptr);
  EXPECT_EQ(usage_with("STANDIN_FAULTS=nvmlDeviceGetHandleByPciBusId_v2=999"), nullptr);
}

TEST_F(Gpu, AnAsynchronousErrorEndsEveryRank) {
  const Result result = train_with_faults("ncclKernel#7=6");
  expect_failure(result, "all-reduce failed in NCCL: remote process exited");
  EXPECT_THAT(result.err, testing::ContainsRegex("rank 1 on .*: step [23]: "));
  EXPECT_EQ(result.out, "");
}

TEST_F(Gpu, AFailureNamesItsCollectivesStepWhereverTheHostHasGot) {
  // Step 1's first collective hangs, and the host sticks in the first product of step 2.
  const Words hung{"STANDIN_FAULTS=ncclKernel#4=hang,cublasSgemm_v2#9=sync"};
  expect_failure(run_command(mpirun(2) + on_standins(hung) + train({"--timeout", "3"})),
                 ": step 1: all-reduce has not finished after 3 s");
  // Step 2's last collective fails, and the host is in step 3 or still waits for step 1.
  const Words failed{"STANDIN_FAULTS=ncclKernel#9=hang:6,cublasSgemm_v2#17=sync"};
  expect_failure(run_command(mpirun(2) + on_standins(failed) + train()), ": step 2: all-reduce failed in NCCL");
}

TEST_F(Gpu, AHungCollectiveIsAbortedAtTheDeadline) {
  const Words settings{"STANDIN_FAULTS=ncclKernel#7=hang", "STANDIN_CALLS=" + (data.path() / "calls").string()};
  expect_failure(run_command(mpirun(2) + on_standins(settings) + train({"--timeout", "3"})),
                 "step 2: all-reduce has not finished after 3 s");
  EXPECT_THAT(lines_of("calls"), Contains("ncclCommAbort"));
}

TEST_F(Gpu, AHungStartOrEndIsGivenUpAtTheDeadline) {
  expect_failure(
      run_command(mpirun(2) + on_standins({"STANDIN_FAULTS=ncclBootstrap=hang"}) + train({"--timeout", "3"})),
      "ncclCommInitRankConfig has not finished after 3 s");
  expect_failure(train_with_faults("ncclCommDestroy=hang", {"--timeout", "3"}), "ncclCommDestroy has not finished");
}

// In these both ranks have the faults, so that mpirun cannot be what ends them.

TEST_F(Gpu, RanksExitEvenIfTheAbortHangs) {
  expect_failure(run_command(mpirun(2) + on_standins({"STANDIN_FAULTS=ncclKernel#7=hang,ncclCommAbort=hang"}) +
                             train({"--timeout", "3"})),
                 "all-reduce has not finished after 3 s");
}

TEST_F(Gpu, TheDeadlineHoldsWhileTheProgramIsStuckInsideTheDriver) {
  // The first step's last product waits for the whole device, as a kernel that is loaded lazily can.
  for (const std::string abort : {"", ",ncclCommAbort=hang"}) {
    const Words faults{"STANDIN_FAULTS=ncclKernel#4=hang,cublasSgemm_v2#8=sync" + abort};
    expect_failure(run_command(mpirun(2) + on_standins(faults) + train({"--timeout", "3"})),
                   "step 1: all-reduce has not finished after 3 s");
  }
}

TEST_F(Gpu, BenchCopyMeasuresEachRanksGpu) {
  const auto rows = run_command(mpirun(2) + on_standins({"STANDIN_PAGEABLE=1"}) + ringside() +
                                Words{"bench", "copy", "--json", "--size", "100K", "--copies", "2"})
                        .json()
                        .at("copies");
  EXPECT_EQ(rows.front().at("gpu"), "0000:43:00.0");
  EXPECT_EQ(rows.back().at("gpu"), "0000:44:00.0");
  for (const char* rate : {"pageable_bytes_per_second", "pinned_bytes_per_second", "staged_bytes_per_second"}) {
    EXPECT_GT(rows.back().at(rate), 0) << rate;
  }
}

}  // namespace
}  // namespace ringside::test

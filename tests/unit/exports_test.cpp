#include "runtime/launcher/exports.hpp"

#include "runtime/launcher/mpirun.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/descriptions.hpp"
#include "tests/support/machines.hpp"

namespace ringside::test {
namespace {

/// A process on the machine of descriptions.hpp.
struct Process {
  /// What `ringside exec` would leave for its command.
  [[nodiscard]] Process exec(bool own_gpu_only = false) const {
    Host host{.machine = machine_from(kHwloc)};
    host.masks = {host.machine.allowed_cpus, mask};
    const Environment environment = read_environment(variables);
    const Seat seat = choose_seat(host, environment, {});
    return Process{variables, seat.placement.cpus}.with(exports_for(host, environment, seat, own_gpu_only));
  }

  [[nodiscard]] Process with(Variables more) const {
    more.insert(variables.begin(), variables.end());
    return {more, mask};
  }

  [[nodiscard]] Process mpi_rank(int rank, int ranks, int hosts = 1) const {
    return with({{"OMPI_COMM_WORLD_RANK", std::to_string(rank)},
                 {"OMPI_COMM_WORLD_SIZE", std::to_string(ranks * hosts)},
                 {"OMPI_COMM_WORLD_LOCAL_RANK", std::to_string(rank % ranks)},
                 {"OMPI_COMM_WORLD_LOCAL_SIZE", std::to_string(ranks)}});
  }

  std::string operator[](const char* name) const { return variables.contains(name) ? variables.at(name) : "unset"; }

  Variables variables{};
  CpuSet mask = cpus("0-7");
};

TEST(Mpirun, GetsSlurmsHostListsExpanded) {
  EXPECT_EQ(mpirun_command(2, {"-H", "n[1-2]:8,login"}).back(), "n1:8,n2:8,login");
  EXPECT_EQ(mpirun_command(2, {"-x", "A=[1-2]"}).back(), "A=[1-2]");
}

TEST(Exports, TellAPyTorchScriptWhoAndWhereItIs) {
  const Process rank =
      Process{{{"OMPI_MCA_orte_hnp_uri", "12.0;tcp://192.0.2.7,192.0.2.8:453"}}}.mpi_rank(3, 2, 2).exec();
  EXPECT_THAT((std::vector{rank["RANK"], rank["WORLD_SIZE"], rank["LOCAL_RANK"], rank["LOCAL_WORLD_SIZE"],
                           rank["OMP_NUM_THREADS"], rank["MASTER_ADDR"]}),
              ElementsAre("3", "4", "1", "2", "2", "192.0.2.7"));
  EXPECT_THAT((std::vector{rank["RINGSIDE_GPU"], rank["CUDA_VISIBLE_DEVICES"], rank["CUDA_DEVICE_ORDER"],
                           rank["UCX_NET_DEVICES"]}),
              ElementsAre("0000:90:00.0", "0,1", "PCI_BUS_ID", "unset"));
  EXPECT_EQ(rank["RINGSIDE_NIC"], "mlx5_0");
  EXPECT_EQ(rank["OMP_PROC_BIND"], "unset");
  EXPECT_EQ(Process{}.mpi_rank(1, 2).exec(true)["CUDA_VISIBLE_DEVICES"], "1");
  EXPECT_EQ((Process{{{"SLURM_JOB_NODELIST", "r[1,3]-n[08-10],x"}}}.mpi_rank(0, 1, 2).exec()["MASTER_ADDR"]), "r1-n08");
}

TEST(Exports, SayWhenRankZerosHostIsUnknown) {
  const auto warning = [](const Process& rank) { return meeting_warning({}, read_environment(rank.variables)); };
  EXPECT_THAT(warning(Process{}.mpi_rank(1, 1, 2)), testing::Optional(HasSubstr("MASTER_ADDR is not set")));
  EXPECT_EQ(warning(Process{{{"MASTER_ADDR", "a1"}}}.mpi_rank(1, 1, 2)), std::nullopt);
  EXPECT_EQ(warning(Process{}.mpi_rank(1, 2)), std::nullopt);
}

TEST(Exports, LeaveTheUsersOwnSettingsAlone) {
  const Process rank =
      Process{
          {{"CUDA_VISIBLE_DEVICES", "1,0"}, {"OMP_NUM_THREADS", "7"}, {"UCX_NET_DEVICES", "all"}, {"MASTER_PORT", "1"}}}
          .mpi_rank(0, 2)
          .exec(true);
  EXPECT_THAT((std::vector{rank["CUDA_VISIBLE_DEVICES"], rank["CUDA_DEVICE_ORDER"], rank["OMP_NUM_THREADS"],
                           rank["UCX_NET_DEVICES"], rank["MASTER_PORT"]}),
              ElementsAre("1,0", "unset", "7", "all", "1"));
  EXPECT_EQ(rank.mask, cpus("2-3,6-7"));
}

TEST(Exports, ASecondBindingOfOneRankChangesNothing) {
  for (const bool own_gpu_only : {false, true}) {
    const Process once = Process{}.mpi_rank(3, 4).exec(own_gpu_only);
    EXPECT_EQ(once.mask, cpus("3,7"));
    EXPECT_EQ(once.exec().exec().mask, once.mask);
    EXPECT_EQ(once.exec().exec().variables, once.variables);
  }
}

TEST(Exports, AnInnerLauncherGetsTheWholeHostBack) {
  const Process outer = Process{}.mpi_rank(0, 1).exec(true);
  ASSERT_EQ(outer.mask, cpus("0-1,4-5"));
  for (const char* number : {"0", "3"}) {
    const Process worker = outer
                               .with({{"TORCHELASTIC_RUN_ID", "x"},
                                      {"RANK", number},
                                      {"LOCAL_RANK", number},
                                      {"WORLD_SIZE", "4"},
                                      {"LOCAL_WORLD_SIZE", "4"}})
                               .exec(true);
    const bool first = number[0] == '0';
    EXPECT_EQ(worker.mask, cpus(first ? "0,4" : "3,7"));
    EXPECT_EQ(worker["CUDA_VISIBLE_DEVICES"], first ? "0" : "1");
    EXPECT_EQ(worker["OMP_NUM_THREADS"], "1");
  }
  const Process rank = Process{}.exec().mpi_rank(1, 2).exec();
  EXPECT_EQ(rank["LOCAL_RANK"], "1");
  EXPECT_EQ(rank.mask, cpus("2-3,6-7"));
}

}  // namespace
}  // namespace ringside::test

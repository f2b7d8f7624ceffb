#include "runtime/launcher/exports.hpp"

#include "runtime/launcher/mpirun.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/descriptions.hpp"
#include "tests/support/files.hpp"
#include "tests/support/machines.hpp"

namespace ringside::test {
namespace {

/// A process on the machine of descriptions.hpp.
struct Process {
  /// What `ringside exec` would leave for its command.
  [[nodiscard]] Process exec(bool own_gpu_only = false) const {
    launcher::Host host{.machine = machine_from(kHwloc)};
    host.masks = {host.machine.allowed_cpus, mask};
    const launcher::Environment environment = launcher::read_environment(variables);
    const launcher::RankPlacement placed = launcher::choose_placement(host, environment, {});
    return Process{environment.variables, placed.placement.cpus}.with(
        launcher::exports_for(host, environment, placed, own_gpu_only));
  }

  [[nodiscard]] std::vector<std::string> warnings() const {
    launcher::Host host{.machine = machine_from(kHwloc)};
    host.masks = {host.machine.allowed_cpus, mask};
    const launcher::Environment environment = launcher::read_environment(variables);
    return launcher::export_warnings(host, environment, launcher::choose_placement(host, environment, {}), false);
  }

  [[nodiscard]] Process second_of_two_tasks() const {
    return with({{"SLURM_PROCID", "1"},
                 {"SLURM_LOCALID", "1"},
                 {"SLURM_STEP_NUM_TASKS", "2"},
                 {"SLURM_STEP_TASKS_PER_NODE", "2"}});
  }

  [[nodiscard]] Process with(launcher::Variables more) const {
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

  launcher::Variables variables{};
  topology::CpuSet mask = cpus("0-7");
};

TEST(Mpirun, GetsSlurmsHostListsExpanded) {
  EXPECT_EQ(launcher::mpirun_command(2, {"-H", "n[1-2]:8,login"}).back(), "n1:8,n2:8,login");
  EXPECT_EQ(launcher::mpirun_command(2, {"-x", "A=[1-2]"}).back(), "A=[1-2]");
}

TEST(Mpirun, ItsListOfHostsIsRead) {
  EXPECT_THAT(launcher::hosts_in_node_regex("login,n[2:8-10,3]-ib,r[1:1]@0(6)"),
              ElementsAre("login", "n08-ib", "n09-ib", "n10-ib", "n03-ib", "r1"));
  for (const char* other : {"", "n[1-2]", "n[2:1"})
    EXPECT_THAT(launcher::hosts_in_node_regex(other), IsEmpty()) << other;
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
  EXPECT_THAT(Process{}.mpi_rank(1, 1, 2).warnings(), ElementsAre(HasSubstr("MASTER_ADDR is not set")));
  EXPECT_THAT((Process{{{"MASTER_ADDR", "a1"}}}.mpi_rank(1, 1, 2).warnings()), IsEmpty());
  EXPECT_THAT(Process{}.mpi_rank(1, 2).warnings(), IsEmpty());
}

TEST(Exports, LeaveTheUsersOwnSettingsAlone) {
  const Process rank =
      Process{
          {{"CUDA_VISIBLE_DEVICES", "1,0"}, {"OMP_NUM_THREADS", "7"}, {"UCX_NET_DEVICES", "all"}, {"MASTER_PORT", "1"}}}
          .mpi_rank(0, 2)
          .exec();
  EXPECT_THAT((std::vector{rank["CUDA_VISIBLE_DEVICES"], rank["CUDA_DEVICE_ORDER"], rank["OMP_NUM_THREADS"],
                           rank["UCX_NET_DEVICES"], rank["MASTER_PORT"]}),
              ElementsAre("1,0", "unset", "7", "all", "1"));
  EXPECT_EQ(rank.mask, cpus("2-3,6-7"));
}

TEST(Exports, OwnGpuIsTakenFromAListAndGivenBackToAnInnerLauncher) {
  const Process shell{{{"CUDA_VISIBLE_DEVICES", "1,0"}, {"RINGSIDE_GPU", "stale"}}};
  const Process second = shell.mpi_rank(1, 2).exec(true);
  EXPECT_THAT((std::vector{second["CUDA_VISIBLE_DEVICES"], second["RINGSIDE_GPU"], second["LOCAL_RANK"]}),
              ElementsAre("0", Process{}.mpi_rank(0, 2).exec()["RINGSIDE_GPU"], "1"));
  EXPECT_EQ(second.exec(true).variables, second.variables);
  EXPECT_EQ(shell.mpi_rank(1, 2).exec().exec(true)["CUDA_VISIBLE_DEVICES"], "0");
  EXPECT_EQ(shell.exec(true).mpi_rank(1, 2).exec()["CUDA_VISIBLE_DEVICES"], "1,0");
}

TEST(Exports, ARankWithAGpuOfItsOwnFindsItAtLocalRank) {
  const Process own = Process{{{"CUDA_VISIBLE_DEVICES", "1"}, {"SLURM_GPUS_ON_NODE", "2"}}}.second_of_two_tasks();
  const Process told = own.exec();
  EXPECT_THAT((std::vector{told["RANK"], told["LOCAL_RANK"], told["LOCAL_WORLD_SIZE"], told["GROUP_RANK"],
                           told["CUDA_VISIBLE_DEVICES"]}),
              ElementsAre("1", "0", "1", "1", "1"));
  EXPECT_EQ(told.exec().variables, told.variables);
  EXPECT_THAT(own.warnings(), IsEmpty());
  const Process sharing = own.with({{"SLURM_GPUS_ON_NODE", "1"}});
  EXPECT_EQ(sharing.exec()["LOCAL_RANK"], "1");
  EXPECT_THAT(sharing.warnings(), ElementsAre(HasSubstr("no device LOCAL_RANK=1")));
}

TEST(Exports, KeepOnlyAOneHostJobOnLoopback) {
  const Process rank = Process{}.mpi_rank(0, 2).exec();
  EXPECT_THAT((std::vector{rank["NCCL_SOCKET_IFNAME"], rank["GLOO_SOCKET_IFNAME"], rank["UCX_TLS"]}),
              ElementsAre("lo", "lo", "^tcp"));
  EXPECT_THAT(rank["OMPI_MCA_btl"], testing::MatchesRegex("\\^.*tcp.*"));
  for (const Process& other : {Process{}.mpi_rank(0, 2, 2).exec(), Process{}.exec()})
    EXPECT_THAT((std::vector{other["NCCL_SOCKET_IFNAME"], other["OMPI_MCA_btl"]}), Each("unset"));

  const Process chosen = Process{{{"NCCL_SOCKET_IFNAME", "ib0"}, {"OMPI_MCA_btl", "^vader"}}}.mpi_rank(0, 2).exec();
  EXPECT_THAT((std::vector{chosen["NCCL_SOCKET_IFNAME"], chosen["OMPI_MCA_btl"]}), ElementsAre("ib0", "^vader"));
  const Scratch home;
  home.write(".openmpi/mca-params.conf", "btl = self,tcp # mine\n");
  home.write(".nccl.conf", "NCCL_SOCKET_IFNAME=ib0\n");
  const Process configured = Process{{{"HOME", home.path()}}}.mpi_rank(0, 2).exec();
  EXPECT_THAT((std::vector{configured["NCCL_SOCKET_IFNAME"], configured["OMPI_MCA_btl"]}), Each("unset"));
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

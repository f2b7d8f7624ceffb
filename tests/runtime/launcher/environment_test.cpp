#include "runtime/launcher/environment.hpp"

#include "runtime/launcher/allowed_cpus.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/machines.hpp"

namespace ringside::test {
namespace {

std::string place(const launcher::Variables& variables,
                  const std::optional<launcher::Variables>& at_launch = std::nullopt) {
  const launcher::Environment found = launcher::read_environment(variables, at_launch);
  return found.launcher + " " + std::to_string(found.rank) + "/" + std::to_string(found.world_size) + " " +
         std::to_string(found.local_rank) + "/" + std::to_string(found.local_size);
}

launcher::Variables with(launcher::Variables first, launcher::Variables second) {
  second.merge(first);
  return second;
}

launcher::Variables open_mpi() {
  return {{"OMPI_COMM_WORLD_RANK", "5"},
          {"OMPI_COMM_WORLD_SIZE", "8"},
          {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
          {"OMPI_COMM_WORLD_LOCAL_SIZE", "4"}};
}

launcher::Variables srun() {
  return {{"SLURM_PROCID", "9"},
          {"SLURM_STEP_NUM_TASKS", "11"},
          {"SLURM_LOCALID", "1"},
          {"SLURM_NODEID", "2"},
          {"SLURM_STEP_TASKS_PER_NODE", "4(x2),3"}};
}

launcher::Variables rank_seven() {
  return {{"RANK", "7"}, {"WORLD_SIZE", "16"}, {"LOCAL_RANK", "7"}, {"LOCAL_WORLD_SIZE", "8"}};
}

launcher::Variables torchrun() { return with(rank_seven(), {{"TORCHELASTIC_RUN_ID", "none"}}); }

TEST(Environment, KnowsEachLauncher) {
  EXPECT_EQ(place({}), " 0/1 0/1");
  EXPECT_EQ(place(open_mpi()), "mpirun 5/8 1/4");
  EXPECT_EQ(place(srun()), "srun 9/11 1/3");
  EXPECT_EQ(place({{"PMI_RANK", "2"}, {"PMI_SIZE", "4"}, {"MPI_LOCALRANKID", "0"}, {"MPI_LOCALNRANKS", "2"}}),
            "mpiexec 2/4 0/2");
}

TEST(Environment, LetsTheInnermostLauncherWin) {
  EXPECT_EQ(place(with(srun(), open_mpi())), "mpirun 5/8 1/4");
  EXPECT_EQ(place(with(srun(), torchrun())), "torchrun 7/16 7/8");
  EXPECT_EQ(place(with(srun(), torchrun()), srun()), "torchrun 7/16 7/8");
  EXPECT_EQ(place(with(open_mpi(), {{"LOCAL_RANK", "1"}})), "mpirun 5/8 1/4");
  EXPECT_EQ(place(with(open_mpi(), {{"LOCAL_RANK", "0"}, {"RANK", "0"}, {"WORLD_SIZE", "1"}})), "mpirun 5/8 1/4");
}

TEST(Environment, IgnoresWhatAnotherJobLeft) {
  EXPECT_EQ(place(with(open_mpi(), rank_seven())), "mpirun 5/8 1/4");
  EXPECT_EQ(place(with(srun(), rank_seven())), "srun 9/11 1/3");
  EXPECT_EQ(place(with(open_mpi(), torchrun()), torchrun()), "mpirun 5/8 1/4");
  EXPECT_EQ(place(with(srun(), open_mpi()), with(srun(), open_mpi())), "srun 9/11 1/3");
}

TEST(Environment, BelievesOtherLaunchersOfPyTorch) {
  const launcher::Variables one_task = with(srun(), {{"SLURM_LOCALID", "0"}, {"SLURM_STEP_TASKS_PER_NODE", "1(x11)"}});
  EXPECT_EQ(place(with(one_task, rank_seven()), one_task), "torchrun 7/16 7/8");
  EXPECT_EQ(place({{"RANK", "1"}, {"WORLD_SIZE", "2"}}), "torchrun 1/2 0/1");
  EXPECT_EQ(place({{"RANK", "1"}}), " 0/1 0/1");
}

TEST(Environment, DoesNotTakeABatchScriptForARank) {
  EXPECT_EQ(place({{"SLURM_PROCID", "0"}, {"SLURM_LOCALID", "0"}, {"SLURM_NTASKS", "8"}}), " 0/1 0/1");
}

TEST(Environment, NamesAMalformedVariable) {
  EXPECT_THAT(error_of<InputError>([] { place({{"LOCAL_RANK", "one"}}); }), HasSubstr("LOCAL_RANK='one'"));
  EXPECT_THAT(error_of<InputError>([] { place(with(srun(), {{"SLURM_NODEID", "3"}})); }), HasSubstr("4(x2),3"));
  EXPECT_THAT(error_of<InputError>([] {
                place({{"LOCAL_RANK", "2"}, {"LOCAL_WORLD_SIZE", "2"}});
              }),
              HasSubstr("2 of 2"));
  EXPECT_THAT(error_of<InputError>([] { place({{"LOCAL_RANK", "2147483647"}}); }), HasSubstr("LOCAL_RANK"));
}

std::string cpus_given(const launcher::Variables& variables, const char* own, const char* launcher = nullptr) {
  launcher::Masks masks{.cpuset = cpus("0-15"), .own = cpus(own)};
  if (launcher != nullptr) masks.daemon = launcher::Daemon{.cpus = cpus(launcher)};
  const launcher::AllowedCpus allowed = launcher::allowed_cpus(launcher::read_environment(variables), masks);
  return allowed.cpus.to_string() + (allowed.shared ? " shared" : " own") + (allowed.widened ? " widened" : "");
}

TEST(AllowedCpus, UndoesMpirunsDefaultBinding) {
  const launcher::Variables bound = with(open_mpi(), {{"OMPI_MCA_orte_bound_at_launch", "1"}});
  EXPECT_EQ(cpus_given(bound, "1", "0-15"), "0-15 shared widened");
  EXPECT_EQ(cpus_given(open_mpi(), "0-15", "0-15"), "0-15 shared");
  EXPECT_EQ(cpus_given(bound, "1", "8-15"), "8-15 shared widened");
  EXPECT_EQ(cpus_given(bound, "1", "0"), "0-15 shared widened");
}

TEST(AllowedCpus, KeepsADeliberateBinding) {
  EXPECT_EQ(cpus_given({}, "2-3"), "2-3 shared");
  EXPECT_EQ(cpus_given(open_mpi(), "2-3", "0-15"), "2-3 own");
  EXPECT_EQ(
      cpus_given(with(open_mpi(), {{"OMPI_MCA_orte_bound_at_launch", "1"}, {"OMPI_MCA_orte_rankfile", "f"}}), "6"),
      "6 own");
}

/// For local rank 1, bound to the second of four cores by an Open MPI 5 that had these options.
std::string cpus_under_prrte(const char* options, const char* program, bool is_prterun = true) {
  launcher::Daemon daemon{.cpus = cpus("0-7"), .is_prterun = is_prterun};
  daemon.settings.add(options);
  const launcher::Variables variables = with(open_mpi(), {{"PRTE_LAUNCHED", "1"}, {"OMPI_COMMAND", program}});
  const launcher::AllowedCpus allowed =
      launcher::allowed_cpus(launcher::read_environment(variables), {cpus("0-7"), cpus("1,5"), daemon},
                             {cpus("0,4"), cpus("1,5"), cpus("2,6"), cpus("3,7")});
  return allowed.cpus.to_string() + (allowed.in_doubt ? " in doubt" : "");
}

TEST(AllowedCpus, WidensUnderOpenMpi5OnlyWhatIsKnownToBeItsRule) {
  EXPECT_EQ(cpus_under_prrte("--map-by socket -H cpu-server1 --rank-by slot", "ringside"), "0-7");
  EXPECT_EQ(cpus_under_prrte("", "job.sh"), "0-7");
  for (const char* options : {"-rf x", "--cpu-s 1", "--map-by :pe-l=1", "PRTE_MCA_hwloc_default_cpu_list 1"})
    EXPECT_EQ(cpus_under_prrte(options, "ringside"), "1,5") << options;
  EXPECT_EQ(cpus_under_prrte("--bind-to=none", "job.sh"), "1,5");
  for (const char* options : {"--app x", "--tune x", "--map-by seq"})
    EXPECT_EQ(cpus_under_prrte(options, "ringside"), "1,5 in doubt") << options;
  EXPECT_EQ(cpus_under_prrte("--map-by :OVERSUBSCRIBE", "job.sh"), "1,5 in doubt");
  EXPECT_EQ(cpus_under_prrte("", "ringside", false), "1,5 in doubt");
  EXPECT_EQ(cpus_given(with(open_mpi(), {{"PRTE_LAUNCHED", "1"}}), "1"), "1 own") << "a container hides the daemon";
}

TEST(AllowedCpus, StaysInsideSlurmsAllocation) {
  EXPECT_EQ(
      cpus_given(with(srun(), {{"SLURM_CPU_BIND_TYPE", "mask_cpu:"}, {"SLURM_CPU_BIND_LIST", "0x0010,0x0020,0x0100"}}),
                 "5"),
      "4-5,8 shared widened");
}

}  // namespace
}  // namespace ringside::test

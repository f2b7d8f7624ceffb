#include "runtime/launcher/rank_placement.hpp"

#include <random>

#include "runtime/launcher/exports.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/machines.hpp"

namespace ringside::test {
namespace {

launcher::Host launching_host(const topology::Machine& machine, const std::optional<std::string>& visible_gpus = {}) {
  launcher::Host host{.machine = machine};
  host.masks = {machine.allowed_cpus, machine.allowed_cpus,
                launcher::Daemon{.cpus = machine.allowed_cpus, .visible_gpus = visible_gpus}};
  return host;
}

launcher::Variables as_local_rank(int rank, int ranks, launcher::Variables variables = {}) {
  variables["OMPI_COMM_WORLD_RANK"] = variables["OMPI_COMM_WORLD_LOCAL_RANK"] = std::to_string(rank);
  variables["OMPI_COMM_WORLD_SIZE"] = variables["OMPI_COMM_WORLD_LOCAL_SIZE"] = std::to_string(ranks);
  return variables;
}

TEST(RankPlacement, APlanIsWhatEachRankWouldDecideAlone) {
  std::mt19937 random(4);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  for (int round = 0; round < 100; ++round) {
    const int nodes = up_to(4);
    std::vector<int> gpu_nodes(up_to(5) - 1);
    for (int& node : gpu_nodes) node = up_to(nodes + 1) - 2;
    launcher::Variables variables;
    if (gpu_nodes.size() > 1 && round % 3 == 0) variables["CUDA_VISIBLE_DEVICES"] = round % 2 == 0 ? "1,0" : "1";
    const launcher::Environment shell = launcher::read_environment(variables);
    const int cores = up_to(4);
    const launcher::Host host = launching_host(make_machine(nodes, cores, up_to(2), gpu_nodes), shell.visible_gpus);
    const int ranks = up_to(12);
    const auto plan = launcher::plan_placements(host, shell, ranks, {});
    ASSERT_EQ(std::ssize(plan), ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      const launcher::Environment own = launcher::read_environment(as_local_rank(rank, ranks, variables));
      const auto facts = [](const topology::Placement& one) {
        return std::tuple(one.gpu, one.cpus.to_string(), one.numa_node, one.reasons, one.warnings);
      };
      EXPECT_EQ(facts(plan[rank].placement), facts(launcher::choose_placement(host, own, {}).placement))
          << "round " << round << ", rank " << rank;
    }
  }
}

TEST(RankPlacement, TheWarningsOfExecReachItsOwnRankOnceAndNoOtherJob) {
  const launcher::Host host = launching_host(make_machine(1, 1, 1, {-1, -1}));
  const launcher::Environment outer = launcher::read_environment(as_local_rank(1, 2));
  const launcher::RankPlacement placed = launcher::choose_placement(host, outer, {});
  ASSERT_THAT(placed.placement.warnings, testing::Contains(HasSubstr("2 ranks share CPUs 0")));
  const launcher::Variables left = launcher::exports_for(host, outer, placed, false);
  const auto warnings_of = [&](int rank, int ranks) {
    const launcher::Environment inner = launcher::read_environment(as_local_rank(rank, ranks, left));
    return launcher::choose_placement(host, inner, {}).placement.warnings;
  };
  EXPECT_THAT(warnings_of(1, 2), testing::UnorderedElementsAreArray(placed.placement.warnings));
  EXPECT_THAT(warnings_of(0, 1), testing::Each(testing::Not(HasSubstr("share"))));
}

}  // namespace
}  // namespace ringside::test

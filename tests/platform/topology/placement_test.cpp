#include "platform/topology/placement/placement.hpp"

#include <numeric>

#include "tests/support/checks.hpp"
#include "tests/support/machines.hpp"

namespace ringside::test {
namespace {

std::vector<std::string> cpus_and_nodes(const std::vector<topology::Placement>& placements) {
  std::vector<std::string> all;
  all.reserve(placements.size());
  for (const topology::Placement& rank : placements) {
    all.push_back(rank.cpus.to_string() + "@" + std::to_string(rank.numa_node.value_or(-1)));
  }
  return all;
}

TEST(Placement, FollowsTheGpusRealNodesAndKeepsThreadsOfACoreTogether) {
  EXPECT_THAT(cpus_and_nodes(topology::place_ranks(make_machine(2, 4, 2, {1, 1, 0, 0}), 4, {0, 1, 2, 3})),
              ElementsAre("4-5,12-13@1", "6-7,14-15@1", "0-1,8-9@0", "2-3,10-11@0"));
}

TEST(Placement, SpreadsRanksOverNodesWithoutGpus) {
  EXPECT_THAT(cpus_and_nodes(topology::place_ranks(make_machine(2, 4, 1), 2, {})), ElementsAre("0-3@0", "4-7@1"));
  EXPECT_THAT(cpus_and_nodes(topology::place_ranks(make_machine(2, 4, 1), 3, {})),
              ElementsAre("0-1@0", "2-3@0", "4-7@1"));
  topology::Machine machine = make_machine(4, 1, 1);
  machine.sockets = {cpus("0-1"), cpus("2-3")};
  EXPECT_THAT(cpus_and_nodes(topology::place_ranks(machine, 2, {})), ElementsAre("0@0", "2@2"));
}

TEST(Placement, SpreadsGpusOfUnknownLocalityAndSaysSo) {
  const auto ranks = topology::place_ranks(make_machine(2, 2, 1, {-1, -1}), 2, {0, 1});
  EXPECT_THAT(cpus_and_nodes(ranks), ElementsAre("0-1@0", "2-3@1"));
  EXPECT_THAT(ranks[0].warnings, ElementsAre(HasSubstr("unknown")));
}

TEST(Placement, RunsOnTheAllowedCpusWhenNoneIsBesideTheGpu) {
  topology::Machine machine = make_machine(2, 4, 1, {0, 1});
  machine.allowed_cpus = cpus("2-3");
  const auto ranks = topology::place_ranks(machine, 2, {0, 1});
  EXPECT_THAT(cpus_and_nodes(ranks), ElementsAre("2@0", "3@0"));
  EXPECT_THAT(ranks[0].warnings, IsEmpty());
  EXPECT_THAT(ranks[1].warnings, ElementsAre(HasSubstr("(4-7) is allowed")));
}

TEST(Placement, TakesMemoryFromTheNearestNodeThatHasAny) {
  topology::Machine machine = make_machine(3, 1, 1, {0});
  machine.nodes[0].usable_memory = false;
  machine.nodes[0].distances = {{1, 32}, {2, 12}};
  EXPECT_THAT(cpus_and_nodes(topology::place_ranks(machine, 1, {0})), ElementsAre("0@2"));
}

TEST(Placement, LimitsTheCoresOfARank) {
  EXPECT_THAT(cpus_and_nodes(topology::place_ranks(make_machine(1, 8, 2), 2, {}, {.cores_per_rank = 1})),
              ElementsAre("0,8@0", "4,12@0"));
}

TEST(Placement, WidensToEachScope) {
  topology::Machine machine = make_machine(4, 4, 1, {1, 1, 1, 1});
  machine.sockets = {cpus("0-7"), cpus("8-15")};
  for (int first = 0; first < 16; first += 2) machine.caches.push_back({first, first + 1});
  machine.allowed_cpus = cpus("1-15");
  const auto with = [&](topology::Scope scope) {
    return cpus_and_nodes(topology::place_ranks(machine, 4, {0, 1, 2, 3}, {.scope = scope}));
  };
  EXPECT_THAT(with(topology::Scope::kExclusive), ElementsAre("4@1", "5@1", "6@1", "7@1"));
  EXPECT_THAT(with(topology::Scope::kCache), ElementsAre("4-5@1", "4-5@1", "6-7@1", "6-7@1"));
  EXPECT_THAT(with(topology::Scope::kNode), Each("4-7@1"));
  EXPECT_THAT(with(topology::Scope::kSocket), Each("1-7@1"));
}

TEST(Placement, StaysInThePartOfANodeThatIsNearestItsGpu) {
  topology::Machine machine = make_machine(1, 4, 1, {0, 0});
  machine.gpus[0].at.cpus = cpus("2-3");
  machine.gpus[1].at.cpus = cpus("0-1");
  EXPECT_THAT(cpus_and_nodes(topology::place_ranks(machine, 2, {0, 1})), ElementsAre("2-3@0", "0-1@0"));
  EXPECT_THAT(cpus_and_nodes(topology::place_ranks(machine, 1, {0})), ElementsAre("2-3@0"));
}

TEST(Placement, TakesTheNearestCpusToAGpuOnANodeWithoutAny) {
  topology::Machine machine = make_machine(2, 2, 1, {-1});
  machine.nodes.push_back({.id = 9, .usable_memory = false, .distances = {{0, 120}, {1, 80}}});
  machine.gpus[0].at.numa_node = 9;
  EXPECT_THAT(cpus_and_nodes(topology::place_ranks(machine, 1, {0})), ElementsAre("2-3@1"));
}

TEST(Placement, UsesSingleThreadsBeforeSharingACpu) {
  EXPECT_THAT(cpus_and_nodes(topology::place_ranks(make_machine(1, 1, 2), 2, {})), ElementsAre("0@0", "1@0"));
  EXPECT_THAT(topology::place_ranks(make_machine(1, 1, 2), 3, {})[0].warnings,
              ElementsAre(HasSubstr("3 ranks share CPUs 0-1")));
}

TEST(Placement, GivesTheOnlyVisibleGpuToTheRankWhateverItsNumber) {
  const topology::Machine machine = make_machine(2, 4, 1, {0, 0, 1, 1});
  EXPECT_THAT(cpus_and_nodes(
                  {topology::place_ranks_seeing(machine, 2, {3})[0], topology::place_ranks_seeing(machine, 2, {2})[1]}),
              ElementsAre("6-7@1", "4-5@1"));
}

TEST(Placement, IsNeverEmptyAlwaysAllowedLocalWherePossibleAndDisjointWhenThereIsRoom) {
  Dice dice(2);
  for (int trial = 0; trial < 3000; ++trial) {
    SCOPED_TRACE(trial);
    const int nodes = dice.between(1, 4);
    std::vector<int> gpu_nodes(dice.between(0, 8));
    for (int& node : gpu_nodes) node = dice.between(-1, nodes - 1);
    topology::Machine machine = make_machine(nodes, dice.between(1, 6), dice.between(1, 2), gpu_nodes);
    if (dice.one_in(2)) {
      topology::CpuSet allowed{dice.between(0, nodes - 1)};
      for (const int cpu : machine.allowed_cpus) allowed |= dice.one_in(3) ? topology::CpuSet{cpu} : topology::CpuSet{};
      machine.allowed_cpus = allowed;
    }
    std::vector<int> gpus(gpu_nodes.size());
    std::iota(gpus.begin(), gpus.end(), 0);
    std::shuffle(gpus.begin(), gpus.end(), dice.engine());
    const auto ranks = topology::place_ranks(machine, dice.between(1, 10), gpus);

    for (const topology::Placement& rank : ranks) {
      ASSERT_FALSE(rank.cpus.empty());
      ASSERT_TRUE(machine.allowed_cpus.includes(rank.cpus));
      const topology::CpuSet home = machine.nodes[rank.numa_node.value()].cpus;
      ASSERT_TRUE(home.includes(rank.cpus));
      const topology::CpuSet near =
          rank.gpu ? machine.gpus[*rank.gpu].at.cpus & machine.allowed_cpus : topology::CpuSet();
      ASSERT_TRUE(near.empty() || near.includes(rank.cpus));

      const auto count = [&](auto test) {
        return static_cast<std::size_t>(std::count_if(ranks.begin(), ranks.end(), test));
      };
      const std::size_t neighbours = count([&](const topology::Placement& other) { return home.includes(other.cpus); });
      const bool room = neighbours <= (home & machine.allowed_cpus).size() ||
                        (near.empty() && !rank.gpu && ranks.size() <= machine.allowed_cpus.size());
      ASSERT_TRUE(!room ||
                  count([&](const topology::Placement& other) { return other.cpus.intersects(rank.cpus); }) == 1);
    }
  }
}

}  // namespace
}  // namespace ringside::test

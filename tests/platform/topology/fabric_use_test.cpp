#include <bit>
#include <map>

#include "platform/topology/fabric/host_choice.hpp"
#include "platform/topology/fabric/inference.hpp"
#include "platform/topology/fabric/tiers.hpp"
#include "tests/support/fabrics.hpp"

namespace ringside::test {
namespace {

int times_left(const topology::Hierarchy& hierarchy, int group, const std::vector<int>& ring) {
  const std::vector<int> below = hierarchy.hosts_below(group);
  const auto inside = [&](std::size_t at) {
    return std::binary_search(below.begin(), below.end(), ring[at % ring.size()]);
  };
  int count = 0;
  for (std::size_t at = 0; at < ring.size(); ++at) count += inside(at) && !inside(at + 1) ? 1 : 0;
  return count;
}

TEST(HostOrder, LeavesEachSwitchAtMostOnce) {
  Dice dice(3);
  for (int trial = 0; trial < 100; ++trial) {
    const topology::Fabric fabric = fabric_of(random_tree(dice, dice.between(2, 40), dice.one_in(2)));
    std::vector<int> hosts = fabric.all_hosts();
    std::shuffle(hosts.begin(), hosts.end(), dice.engine());
    hosts.resize(dice.between(1, static_cast<int>(hosts.size())));
    const std::vector<int> ring = topology::order_hosts(fabric, hosts);
    ASSERT_TRUE(std::is_permutation(ring.begin(), ring.end(), hosts.begin(), hosts.end()));
    EXPECT_EQ(ring.front(), hosts.front());
    EXPECT_EQ(topology::order_hosts(fabric, ring), ring);
    for (int group = 0; group < std::ssize(fabric.switches.groups); ++group)
      EXPECT_LE(times_left(fabric.switches, group, ring), 1);
  }
}

TEST(HostOrder, KeepsDomainsTogetherAndFindsHostsByEitherName) {
  const topology::Fabric fabric = fabric_of(
      "SwitchName=a Nodes=n[1-2]\nSwitchName=c Nodes=n[5-6].site.org\nSwitchName=b Nodes=n[3-4]\n"
      "SwitchName=top Switches=a,b,c\nBlockName=x Nodes=n[1-3]\nBlockName=y Nodes=n4,n[5-6].site.org\n");
  const topology::HostOrder order =
      topology::order_named_hosts(fabric, {"N1.site.org", "n5", "spare", "n3", "n2", "n6.other.org", "n4", "n3"});
  EXPECT_THAT(order.names, ElementsAre("N1.site.org", "n2", "n3", "n4", "n5", "spare", "n6.other.org"));
  EXPECT_THAT(order.warnings, ElementsAre(HasSubstr("spare,n6.other.org")));
  EXPECT_THAT(fabric_of("SwitchName=a Nodes=n.x,n.y,10.0.0.1").find({"n", "N.y", "10"}), ElementsAre(-1, 1, -1));
}

/// What `choose_hosts` promises to make least, worked out from the definition for a tree of three tiers.
std::vector<int> cost_of(const topology::Fabric& fabric, unsigned chosen, unsigned free) {
  std::pair<int, int> tightest{99, 0};
  std::array<int, 3> touched{};
  int free_in_touched = 0;
  for (int group = 0; const topology::Hierarchy::Group& own : fabric.switches.groups) {
    unsigned below = 0;
    for (const int host : fabric.switches.hosts_below(group++)) below |= 1U << host;
    if ((chosen & ~below) == 0) tightest = std::min(tightest, {own.level, std::popcount(below & free)});
    if ((chosen & below) == 0) continue;
    ++touched.at(own.level);
    free_in_touched += std::popcount(below & free);
  }
  return {tightest.first, tightest.second, touched[1], touched[0], free_in_touched};
}

TEST(HostChoice, EqualsBruteForce) {
  Dice dice(4);
  for (int trial = 0; trial < 150; ++trial) {
    const topology::Fabric fabric = fabric_of(random_tree(dice, dice.between(2, 13)));
    topology::HostRequest request;
    unsigned free = 1;
    for (int host = 1; host < std::ssize(fabric.hosts); ++host)
      dice.one_in(4) ? request.busy.push_back(host) : void(free |= 1U << host);
    request.count = dice.between(1, std::popcount(free));
    std::vector<int> best{99};
    for (unsigned some = free; some != 0; some = (some - 1) & free) {
      if (std::popcount(some) == request.count) best = std::min(best, cost_of(fabric, some, free));
    }
    unsigned chosen = 0;
    for (const int host : topology::choose_hosts(fabric, request).hosts) chosen |= 1U << host;
    ASSERT_EQ(std::popcount(chosen & free), request.count);
    const std::vector<int> cost = cost_of(fabric, chosen, free);
    // The last term also counts the switches above the tightest one, which the choice is free to ignore.
    EXPECT_EQ(std::vector(cost.begin(), cost.end() - (cost[0] < 2 ? 1 : 0)),
              std::vector(best.begin(), best.end() - (cost[0] < 2 ? 1 : 0)))
        << trial;
  }
}

TEST(HostChoice, PrefersADomainAndHeedsLevels) {
  const topology::Fabric fabric = fabric_of(
      "SwitchName=a Nodes=n[1-3]\nSwitchName=b Nodes=n[4-5]\nSwitchName=c Nodes=n[6-9]\nSwitchName=top Switches=a,b,c\n"
      "BlockName=small Nodes=n[3-5]\nBlockName=large Nodes=n[6-9]\n");
  const auto names = [&](const topology::HostRequest& request) {
    return fabric.names_of(topology::choose_hosts(fabric, request).hosts);
  };
  EXPECT_THAT(names({.count = 3}), ElementsAre("n3", "n4", "n5"));
  EXPECT_THAT(names({.count = 2}), ElementsAre("n4", "n5"));
  EXPECT_THAT(names({.count = 3, .preferred = topology::FabricLevel::parse("leaf")}), ElementsAre("n1", "n2", "n3"));
  EXPECT_THAT(error_of([&] { names({.count = 5, .required = topology::FabricLevel::parse("leaf")}); }),
              HasSubstr("the most is 4, in c"));
  EXPECT_THAT(
      topology::choose_hosts(fabric, {.count = 5, .preferred = topology::FabricLevel::parse("nvlink")}).warnings,
      ElementsAre(HasSubstr("no NVLink domain has 5")));
  EXPECT_THAT(error_of([&] { names({.count = 9, .busy = {0}}); }), HasSubstr("only 8 of"));
}

TEST(HostChoice, TreatsAnUnavailableHostAsBusyButKeepsItsPlaceInARing) {
  Dice dice(14);
  for (int trial = 0; trial < 100; ++trial) {
    const topology::Fabric healthy = fabric_of(random_tree(dice, dice.between(2, 30)));
    topology::Fabric marked = healthy;
    std::vector<int> busy;
    for (int host = 1; host < std::ssize(healthy.hosts); ++host) {
      if (host > 1 && !dice.one_in(3)) continue;
      marked.unavailable[host] = "cordoned";
      busy.push_back(host);
    }
    const auto free = static_cast<int>(healthy.hosts.size() - busy.size());
    const int count = dice.between(1, free);
    EXPECT_EQ(topology::choose_hosts(marked, {.count = count}).hosts,
              topology::choose_hosts(healthy, {.count = count, .busy = busy}).hosts);
    EXPECT_THAT(error_of([&] { topology::choose_hosts(marked, {.count = free + 1}); }), HasSubstr("(cordoned)"));
    EXPECT_EQ(topology::order_named_hosts(marked, healthy.hosts).names,
              topology::order_named_hosts(healthy, healthy.hosts).names);
  }
}

TEST(HostChoice, FillsWholeGroupsForALargeJob) {
  std::string text = "SwitchName=core Switches=s[0-7]\n";
  for (int spine = 0; spine < 8; ++spine) text += fmt::format("SwitchName=s{0} Switches=l{0}-[0-15]\n", spine);
  for (int leaf = 0; leaf < 128; ++leaf)
    text += fmt::format("SwitchName=l{}-{} Nodes=n{}-[1-32]\n", leaf / 16, leaf % 16, leaf);
  const topology::Fabric fabric = fabric_of(text);
  for (const int count : {257, 512, 700, 1025, 3000, 4096}) {
    const std::vector<int> hosts = topology::choose_hosts(fabric, {.count = count}).hosts;
    ASSERT_EQ(std::set(hosts.begin(), hosts.end()).size(), count);
    const std::vector<topology::Tier> tiers = topology::tiers_of(fabric.switches, fabric.hosts.size(), hosts);
    EXPECT_EQ(tiers[0].sets, (count + 31) / 32);
    EXPECT_EQ(tiers[1].sets, (count + 511) / 512);
  }
}

TEST(Probe, PairsEveryTwoHostsOnce) {
  for (int hosts = 2; hosts < 12; ++hosts) {
    std::set<std::pair<int, int>> met;
    for (int round = 0; round < topology::rounds_for(hosts); ++round) {
      for (int host = 0; host < hosts; ++host) {
        const int partner = topology::partner_in_round(host, round, hosts);
        if (partner < 0) continue;
        EXPECT_EQ(topology::partner_in_round(partner, round, hosts), host);
        EXPECT_TRUE(partner != host && met.emplace(host, partner).second);
      }
    }
    EXPECT_EQ(met.size(), hosts * (hosts - 1));
  }
}

TEST(Probe, InfersTiersThroughNoiseAndInventsNone) {
  Dice dice(5);
  const std::vector<std::string> hosts{"0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "a", "b"};
  for (const double step : {1.0, 2.0}) {
    std::vector bandwidth(12, std::vector<double>(12));
    for (int a = 0; a < 12; ++a) {
      for (int b = 0; b < a; ++b)
        bandwidth[a][b] = bandwidth[b][a] = dice.between(90, 110) / (a % 4 == b % 4   ? 1
                                                                     : a % 2 == b % 2 ? step
                                                                                      : step * step);
    }
    const topology::Fabric fabric = topology::infer_fabric(hosts, bandwidth);
    std::set<std::vector<int>> groups;
    for (int group = 0; group < std::ssize(fabric.switches.groups); ++group)
      groups.insert(fabric.switches.hosts_below(group));
    const std::set<std::vector<int>> tiered{{0, 4, 8},           {1, 5, 9},           {2, 6, 10},        {3, 7, 11},
                                            {0, 2, 4, 6, 8, 10}, {1, 3, 5, 7, 9, 11}, fabric.all_hosts()};
    EXPECT_EQ(groups, step == 1 ? std::set{fabric.all_hosts()} : tiered);
  }
}

}  // namespace
}  // namespace ringside::test

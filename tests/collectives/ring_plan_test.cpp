#include "collectives/planner/ring_plan.hpp"

#include <map>
#include <numeric>

#include "collectives/planner/link_model.hpp"
#include "collectives/planner/nccl_graph.hpp"
#include "platform/base/xml.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/descriptions.hpp"
#include "tests/support/machines.hpp"

namespace ringside::test {
namespace {

using Gpus = std::vector<int>;

Gpus first(int count) {
  Gpus gpus(count);
  std::iota(gpus.begin(), gpus.end(), 0);
  return gpus;
}

/// Two Intel sockets, with `per_switch` GPUs and one network card under each PCIe switch.
topology::Machine server(int gpus, int per_switch, int cpu_model, double transfer_rate, double wire = 12.5) {
  std::vector<int> nodes(gpus);
  for (int gpu = 0; gpu < gpus; ++gpu) nodes[gpu] = 2 * gpu / gpus;
  topology::Machine machine = make_machine(2, 4, 1, nodes);
  machine.cpu_vendor = "GenuineIntel";
  machine.cpu_model = cpu_model;
  for (int gpu = 0; gpu < gpus; ++gpu) {
    topology::Attachment& at = machine.gpus[gpu].at;
    at.path = {"root" + std::to_string(nodes[gpu]), "switch" + std::to_string(gpu / per_switch)};
    at.link_bandwidth = topology::pcie_bandwidth(transfer_rate, 16);
    if (gpu % per_switch == 0) machine.nics.push_back({.at = at, .rdma = true, .bandwidth = wire});
  }
  return machine;
}

topology::Machine cube_mesh() {
  topology::Machine machine = server(8, 2, 0x4f, 8);
  for (const int base : {0, 4}) {
    for (const auto& [a, b, links] : {std::tuple{0, 1, 1}, {0, 2, 1}, {0, 3, 2}, {1, 2, 2}, {1, 3, 1}, {2, 3, 2}})
      machine.link_gpus(base + a, base + b, links);
  }
  for (int gpu = 0; gpu < 4; ++gpu) machine.link_gpus(gpu, gpu + 4, gpu < 2 ? 2 : 1);
  return machine;
}

topology::Machine switched(topology::Machine machine, int links) {
  for (int gpu = 0; gpu < std::ssize(machine.gpus); ++gpu) machine.link_gpus(gpu, std::nullopt, links);
  return machine;
}

TEST(RingPlan, ReachesWhatNcclsOwnSearchFinds) {
  const auto bandwidth = [](const topology::Machine& machine, const Gpus& gpus, bool across_hosts = false) {
    return collectives::plan_rings(machine, gpus, across_hosts).bandwidth;
  };
  EXPECT_NEAR(bandwidth(cube_mesh(), first(8)), 120, 1e-6);
  EXPECT_NEAR(bandwidth(cube_mesh(), first(4)), 80, 1e-6);
  EXPECT_NEAR(bandwidth(cube_mesh(), {0, 1, 4, 5}), 40, 1e-6);
  EXPECT_NEAR(bandwidth(cube_mesh(), {0, 1, 6, 7}), 6, 1e-6);
  EXPECT_NEAR(bandwidth(cube_mesh(), first(8), true), 48, 1e-6);
  EXPECT_NEAR(bandwidth(switched(server(8, 2, 0x55, 16), 12), first(8)), 240, 1e-6);
  EXPECT_NEAR(bandwidth(switched(server(8, 1, 0x8f, 32, 50), 18), first(8)), 18 * 20.6, 1e-6);
  EXPECT_NEAR(bandwidth(switched(server(8, 1, 0x8f, 32, 50), 18), first(8), true), 384, 1e-6);
  EXPECT_NEAR(bandwidth(server(8, 2, 0x55, 8), first(8)), 10, 1e-6);
  EXPECT_NEAR(bandwidth(server(8, 1, 0x6a, 16), first(4)), 20, 1e-6);
  EXPECT_NEAR(bandwidth(switched(server(16, 2, 0x55, 8), 6), first(16)), 120, 1e-6);
}

TEST(RingPlan, FillsACubeMeshWithSixRingsAndOversubscribesNoLink) {
  const collectives::RingPlan plan = collectives::plan_rings(cube_mesh(), first(8), false);
  ASSERT_EQ(plan.rings.size(), 6);
  std::map<std::pair<int, int>, int> uses;
  for (const collectives::RingPlan::Ring& ring : plan.rings) {
    ASSERT_THAT(ring.order, testing::UnorderedElementsAreArray(first(8)));
    for (int place = 0; place < 8; ++place) ++uses[{ring.order[place], ring.order[(place + 1) % 8]}];
  }
  for (const auto& [hop, count] : uses) EXPECT_LE(count, topology::links_between(cube_mesh(), hop.first, hop.second));
  EXPECT_NEAR(plan.rank_order_bandwidth, 6, 1e-6);
}

TEST(RingPlan, CrossesTheSocketsOnceEachWay) {
  const Gpus scattered{0, 4, 1, 5, 2, 6, 3, 7};
  const collectives::RingPlan plan = collectives::plan_rings(server(8, 2, 0x4f, 8), scattered, false);
  const Gpus& order = plan.rings.at(0).order;
  int crossings = 0;
  for (int place = 0; place < 8; ++place)
    crossings += scattered[order[place]] / 4 != scattered[order[(place + 1) % 8]] / 4 ? 1 : 0;
  EXPECT_EQ(crossings, 2);
  EXPECT_THAT(plan.bottleneck, HasSubstr("socket link"));
  EXPECT_NEAR(plan.bandwidth, 4 * plan.rank_order_bandwidth, 1e-6);
}

TEST(RingPlan, EntersAndLeavesAHostByTheGpusNearestItsCards) {
  for (topology::Machine machine : {cube_mesh(), switched(server(8, 2, 0x55, 16), 12)}) {
    for (const bool one_card : {false, true}) {
      if (one_card) machine.nics = {machine.nics[2]};
      for (const collectives::RingPlan::Ring& ring : collectives::plan_rings(machine, first(8), true).rings) {
        EXPECT_EQ(topology::relation(machine.gpus[ring.order.front()].at, machine.nics[ring.nic_in.value()].at),
                  topology::Relation::kOneSwitch);
        EXPECT_EQ(topology::relation(machine.gpus[ring.order.back()].at, machine.nics[ring.nic_out.value()].at),
                  topology::Relation::kOneSwitch);
      }
    }
  }
}

TEST(RingPlan, TakesTheBestConnectedGpusAndHeedsSlowLinks) {
  EXPECT_THAT(collectives::best_connected_first(cube_mesh(), {0, 1, 6, 7, 4, 5}, 4, false),
              ElementsAre(6, 7, 4, 5, 0, 1));
  EXPECT_THAT(collectives::best_connected_first(cube_mesh(), first(4), 2, false), ElementsAre(0, 3, 1, 2));
  EXPECT_EQ(collectives::best_connected_first(switched(server(16, 2, 0x55, 8), 6), first(16), 8, false), first(16));
  topology::Machine machine = server(4, 2, 0x55, 8);
  machine.gpus[1].at.link_capacity = machine.gpus[1].at.link_bandwidth;
  machine.gpus[1].at.lane_share = 0.25;
  EXPECT_NEAR(collectives::plan_rings(machine, {0, 1}, false).bandwidth, 3, 1e-6);
  EXPECT_THAT(collectives::best_connected_first(machine, first(4), 2, false), ElementsAre(2, 3, 0, 1));
  machine.gpus[1].measured_bandwidth = {{0, 5}};
  EXPECT_NEAR(collectives::plan_rings(machine, {0, 1}, false).bandwidth, 5, 1e-6);
}

TEST(RingPlan, ItsBestSingleRingEqualsBruteForce) {
  Dice dice(11);
  for (int trial = 0; trial < 120; ++trial) {
    const int count = dice.between(2, 8);
    topology::Machine machine =
        server(count, dice.between(1, 4), dice.one_in(2) ? 0x4f : 0x8f, dice.one_in(2) ? 8 : 16);
    for (int link = dice.between(0, 14); link > 0; --link)
      machine.link_gpus(dice.between(0, count - 1), dice.between(0, count - 1), dice.between(1, 3));
    if (dice.one_in(2)) machine.gpus[dice.between(0, count - 1)].measured_bandwidth = {{0, dice.between(2, 30)}};
    const collectives::LinkModel model(machine);
    const auto rate_of = [&](const std::vector<Gpus>& rings) {
      std::vector<double> load(model.links().size());
      for (const Gpus& ring : rings) {
        for (int place = 0; place < count; ++place) {
          for (const auto& [link, use] : model.routes(ring[place], ring[(place + 1) % count]).at(0).hops)
            load[link] += use;
        }
      }
      double rate = 1e9;
      for (std::size_t link = 0; link < load.size(); ++link)
        rate = load[link] > 0 ? std::min(rate, model.links()[link].bandwidth / load[link]) : rate;
      return rate * static_cast<double>(rings.size());
    };
    double best = 0;
    Gpus order = first(count);
    do {
      best = std::max(best, rate_of({order}));
    } while (std::next_permutation(order.begin() + 1, order.end()));
    const collectives::RingPlan plan = collectives::plan_rings(machine, first(count), false);
    std::vector<Gpus> rings;
    for (const collectives::RingPlan::Ring& ring : plan.rings) rings.push_back(ring.order);
    ASSERT_NEAR(plan.single_ring_bandwidth, best, 1e-6) << trial;
    ASSERT_NEAR(rate_of(rings), plan.bandwidth, 1e-6) << trial;
    ASSERT_GE(plan.bandwidth, best - 1e-6) << trial;
  }
}

TEST(RingsSvg, DrawsEachStopInsideThePicture) {
  const collectives::RingPlan plan{.rings = {{.order = {1, 0}}, {.order = {0, 1}, .nic_in = 2, .nic_out = 3}}};
  const base::Source source("the picture", collectives::rings_svg(plan, {"GPU0", "<GPU1>"}, "a\nb\n"));
  const base::Xml xml(source);
  std::vector<std::string> words;
  for (const base::XmlNode text : xml.root().children("text")) {
    words.emplace_back(text.text().get());
    EXPECT_LT(text.attribute("x").as_int(), xml.root().attribute("width").as_int());
    EXPECT_LT(text.attribute("y").as_int(), xml.root().attribute("height").as_int());
  }
  EXPECT_THAT(words,
              ElementsAre("a", "b", "Ring 0", "<GPU1>", "GPU0", "Ring 1", "NIC2 in", "GPU0", "<GPU1>", "NIC3 out"));
}

TEST(NcclGraph, RefusesEveryFileThatNcclWouldCrashOnOrMisread) {
  const std::string xml = collectives::nccl_graph_xml({{{0, 10, 2}, {2, 10, 0}}, 20, "NVL"}, "");
  EXPECT_THAT(xml, HasSubstr("<gpu dev=\"0xa\""));
  const auto refusal = [&](const std::string& text, bool across_hosts = false) {
    return error_of([&] { collectives::validate_nccl_graph(text, {0, 2, 10}, across_hosts); });
  };
  EXPECT_EQ(refusal(xml), "(nothing was thrown)");
  EXPECT_THAT(refusal(replaced(xml, "typeintra", "type")), HasSubstr("typeintra"));
  EXPECT_THAT(refusal(replaced(xml, "0xa", "10")), HasSubstr("each of this host's GPUs once"));
  EXPECT_THAT(refusal(replaced(xml, "nchannels=\"2\"", "nchannels=\"3\"")), HasSubstr("nchannels"));
  EXPECT_THAT(refusal(replaced(xml, "id=\"1\"", "id=\"3\"")), HasSubstr("tree graph"));
  EXPECT_THAT(refusal("<?xml version=\"1.0\"?>" + xml), HasSubstr("must start with"));
  EXPECT_THAT(refusal(xml, true), HasSubstr("<net> at each end"));
}

TEST(NcclGraph, ReadsRingsFromEachRanksLog) {
  const auto log = [](const char* zero, const char* one) {
    return collectives::next_ranks_in_log(
        std::string("a:1:2 [0] NCCL INFO Channel 00/02 : 0 1 2\na:1:2 [0] NCCL INFO Ring 00 : ") + zero +
        "\nNCCL INFO Ring 01 : " + one + "\n");
  };
  EXPECT_THAT(collectives::rings_from_next_ranks({log("2 -> 0 -> 1", "1 -> 0 -> 2"), log("0 -> 1 -> 2", "2 -> 1 -> 0"),
                                                  log("1 -> 2 -> 0", "0 -> 2 -> 1")}),
              ElementsAre(ElementsAre(0, 1, 2), ElementsAre(0, 2, 1)));
  EXPECT_THAT(collectives::rings_from_next_ranks({log("1 -> 0 -> 1", "1 -> 0 -> 1"), log("0 -> 1 -> 1", "garbled")}),
              IsEmpty());
}

}  // namespace
}  // namespace ringside::test

#include <fmt/core.h>

#include "collectives/planner/nccl_graph.hpp"
#include "platform/base/xml.hpp"
#include "tests/support/checks.hpp"

namespace ringside::test {
namespace {

/// NCCL's dump of these rings. Each is its card in, its GPUs and its card out.
std::string nccl_dump(const char* path_type, const std::vector<std::vector<int>>& rings) {
  std::string text = fmt::format(R"(<graphs version="1"><graph id="0" typeinter="{}">)", path_type);
  for (const std::vector<int>& ring : rings) {
    text += "<channel>";
    for (std::size_t stop = 0; stop < ring.size(); ++stop)
      text += fmt::format(R"(<{} dev="{:#x}"/>)", stop == 0 || stop + 1 == ring.size() ? "net" : "gpu", ring[stop]);
    text += "</channel>";
  }
  return text + "</graph></graphs>";
}

/// The ring graph's path type and crossnic, and then each ring's cards as "in>out".
std::string cards_for(const collectives::NcclGraph& graph, const std::string& dump) {
  const base::Source source("the graph", collectives::nccl_graph_xml(graph, dump));
  collectives::validate_nccl_graph(source.text(), graph.rings.front(), true);
  const base::Xml xml(source);
  const base::XmlNode rings = xml.root().first_child();
  std::string text = fmt::format("{} {}", rings.attribute("typeinter").value(), rings.attribute("crossnic").value());
  for (const base::XmlNode channel : rings.children()) {
    text += fmt::format(" {}>{}", channel.first_child().attribute("dev").as_int(),
                        channel.last_child().attribute("dev").as_int());
  }
  return text;
}

// In these, card 10 + n is beside GPU n.

TEST(NcclGraph, EntersByAGpusOwnCardAndWithPxnLeavesByItToo) {
  const std::string dump = nccl_dump("PXN", {{10, 0, 1, 2, 10}, {11, 1, 2, 0, 11}, {12, 2, 0, 1, 12}});
  const collectives::NcclGraph graph{.rings = {{2, 1, 0}, {0, 2, 1}, {1, 0, 2}}, .ring_bandwidth = 48};
  EXPECT_EQ(cards_for(graph, dump), "PXN 0 12>12 10>10 11>11 12>12 10>10 11>11");
  EXPECT_FALSE(collectives::crosses_cards(graph, dump));
}

TEST(NcclGraph, CrossesCardsOnlyWhereNcclAllowsIt) {
  const std::string dump = nccl_dump("PIX", {{10, 0, 1, 11}, {11, 1, 0, 10}});
  collectives::NcclGraph graph{.rings = {{1, 0}, {0, 1}}, .ring_bandwidth = 20};
  EXPECT_EQ(cards_for(graph, dump), "PIX 1 11>10 10>11");
  EXPECT_TRUE(collectives::crosses_cards(graph, dump));
  graph.may_cross_cards = false;
  EXPECT_EQ(cards_for(graph, dump), "SYS 0 11>11 10>10");
}

TEST(NcclGraph, GivesAGpuThatNcclNeverEntersByItsNeighboursCard) {
  const std::string dump = nccl_dump("PIX", {{10, 0, 2, 3, 1, 10}, {12, 2, 0, 1, 3, 12}});
  const collectives::NcclGraph graph{
      .rings = {{3, 0, 1, 2}, {1, 2, 3, 0}}, .ring_bandwidth = 12, .nearest = {{1, {1, 0, 2, 3}}, {3, {3, 2, 0, 1}}}};
  EXPECT_EQ(cards_for(graph, dump), "PIX 0 12>12 10>10");
}

TEST(NcclGraph, SharesRingsAmongAGpusCards) {
  const std::string dump = nccl_dump("PIX", {{10, 0, 10}, {20, 0, 20}, {10, 0, 10}, {20, 0, 20}});
  EXPECT_EQ(cards_for({.rings = {{0}, {0}}, .ring_bandwidth = 12}, dump), "PIX 0 10>10 20>20");
}

TEST(NcclGraph, RefusesANodeThatIsNotThisHost) {
  const std::string dump = nccl_dump("PIX", {{10, 0, 1, 10}});
  EXPECT_THAT(error_of<InputError>([&] { collectives::nccl_graph_xml({.rings = {{0}}}, dump); }),
              HasSubstr("multi-node NVLink"));
  EXPECT_THAT(error_of<InputError>([&] {
                collectives::nccl_graph_xml({.rings = {{0, 1, 2}}}, dump);
              }),
              HasSubstr("2 GPUs for one node where this host has 3, so"));
}

}  // namespace
}  // namespace ringside::test

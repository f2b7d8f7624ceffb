#include <map>
#include <span>

#include "platform/base/document.hpp"
#include "platform/base/text.hpp"
#include "platform/base/xml.hpp"
#include "platform/base/yaml_writer.hpp"
#include "tests/support/descriptions.hpp"
#include "tests/support/fabrics.hpp"

namespace ringside::test {
namespace {

using HostSet = std::set<std::string>;
using Grouping = std::set<HostSet>;

/// The hosts below each group, whatever it is called.
Grouping grouping_of(const topology::Fabric& fabric, const topology::Hierarchy& hierarchy) {
  Grouping grouping;
  for (int group = 0; group < std::ssize(hierarchy.groups); ++group) {
    const std::vector<std::string> names = fabric.names_of(hierarchy.hosts_below(group));
    if (!names.empty()) grouping.emplace(names.begin(), names.end());
  }
  return grouping;
}

Grouping network_of(const topology::Fabric& fabric) { return grouping_of(fabric, fabric.network()); }

HostSet available_in(const topology::Fabric& fabric) {
  const std::vector<std::string> names = fabric.names_of(fabric.available_hosts());
  return {names.begin(), names.end()};
}

/// A topology.conf of uneven blocks, with empty ones among them.
std::string random_blocks(Dice& dice) {
  std::string text;
  for (int block = 0, host = 0, blocks = dice.between(1, 12); block < blocks; ++block) {
    if (dice.one_in(3)) text += fmt::format("BlockName=gap{}\n", block);
    const int last = host + dice.between(0, 3);
    text += fmt::format("BlockName=b{} Nodes=n[{}-{}]\n", blocks - block, host, last);
    host = last + 1;
  }
  return text + (dice.one_in(2) ? "BlockSizes=2,4,8\n" : "BlockSizes=2,8\n");
}

/// Blocks alone, or a tree, which may have rails, and NVLink domains that are halves of its leaves.
topology::Fabric random_fabric(Dice& dice) {
  if (dice.one_in(3)) return fabric_of(random_blocks(dice));
  std::string text = random_tree(dice, dice.between(1, 40), dice.one_in(2));
  if (dice.one_in(2)) {
    const topology::Fabric tree = fabric_of(text);
    for (const HostSet& leaf : grouping_of(tree, tree.switches)) {
      const std::vector<int> own = tree.switches.groups_by_host(tree.hosts.size())[tree.find({*leaf.begin()}).front()];
      if (tree.switches.groups[own.front()].hosts.size() != leaf.size()) continue;
      const auto middle = std::next(leaf.begin(), (std::ssize(leaf) + 1) / 2);
      text += fmt::format("BlockName=a{} Nodes={}\n", *leaf.begin(), fmt::join(leaf.begin(), middle, ","));
      text += fmt::format("BlockName=b{} Nodes={}\n", *leaf.begin(), fmt::join(middle, leaf.end(), ","));
    }
  }
  return fabric_of(text);
}

base::Node yaml_of(const std::string& text) {
  return base::read_documents({"file", text}, [](std::string_view) { return true; }).at(0);
}

TEST(FabricExport, KeepsTheGroupingAndTheUnavailableHosts) {
  Dice dice(11);
  for (int trial = 0; trial < 200; ++trial) {
    topology::Fabric fabric = random_fabric(dice);
    for (int host = 1; host < std::ssize(fabric.hosts); ++host) {
      if (dice.one_in(5)) fabric.unavailable[host] = dice.one_in(2) ? "cordoned" : "not\nready \\";
    }
    for (const std::string& format : topology::export_formats()) {
      if (format == "hostfile" || format == "kai") continue;
      const std::string text = topology::export_fabric(fabric, format);
      SCOPED_TRACE(topology::fabric_text(fabric) + text);
      const topology::Fabric back = fabric_of(text);
      ASSERT_EQ(available_in(back), available_in(fabric));
      ASSERT_EQ(back.hosts.size(), fabric.hosts.size());
      if (format == "slurm-block" && !fabric.switches.groups.empty()) {
        // Slurm pairs up the blocks inside a switch too.
        ASSERT_THAT(network_of(back), testing::IsSupersetOf(network_of(fabric)));
      } else {
        ASSERT_EQ(network_of(back), network_of(fabric));
      }
      if (format == "slurm-tree" || fabric.domains.groups.empty()) continue;
      ASSERT_EQ(grouping_of(back, back.domains), grouping_of(fabric, fabric.domains));
    }
  }
}

TEST(FabricExport, AHostFileHasEachGroupsAvailableHostsTogether) {
  Dice dice(12);
  for (int trial = 0; trial < 100; ++trial) {
    topology::Fabric fabric = random_fabric(dice);
    if (fabric.hosts.size() > 1) fabric.unavailable[1] = "cordoned";
    const std::string text = topology::export_fabric(fabric, "hostfile");
    const std::vector<std::string_view> listed = base::words(text);
    ASSERT_THAT(listed, testing::UnorderedElementsAreArray(available_in(fabric)));
    Grouping groups = network_of(fabric);
    groups.merge(grouping_of(fabric, fabric.domains));
    for (const HostSet& group : groups) {
      const auto inside = [&](std::string_view host) { return group.contains(std::string(host)); };
      ASSERT_TRUE(std::is_partitioned(std::find_if(listed.begin(), listed.end(), inside), listed.end(), inside))
          << text;
    }
  }
}

TEST(FabricExport, KaisLevelsDivideTheLabelledNodesIntoTheSameGroups) {
  Dice dice(13);
  for (int trial = 0; trial < 100; ++trial) {
    const topology::Fabric fabric = random_fabric(dice);
    const base::Node nodes = yaml_of(topology::export_fabric(fabric, "k8s"))["items"];
    const base::Node levels = yaml_of(topology::export_fabric(fabric, "kai"))["spec"]["levels"];
    // KAI knows a group by its own label and all those above it.
    std::map<std::string, HostSet> groups;
    for (const base::Node& node : nodes.items) {
      std::string path;
      for (const base::Node& level : std::span(levels.items).first(levels.items.size() - 1)) {
        path += '/' + node["metadata"]["labels"][level["nodeLabel"].text].text;
        groups[path].insert(node["metadata"]["name"].text);
      }
    }
    Grouping found;
    for (const auto& [path, hosts] : groups) found.insert(hosts);
    Grouping expected = network_of(fabric);
    expected.merge(grouping_of(fabric, fabric.domains));
    ASSERT_EQ(found, expected) << topology::fabric_text(fabric);
  }
}

TEST(FabricExport, PadsBlocksSoThatNoPairStraddlesTwoSpines) {
  const topology::Fabric fabric = fabric_of(
      "SwitchName=a Nodes=n1\nSwitchName=b Nodes=n2\nSwitchName=c Nodes=n3\nSwitchName=d Nodes=n4\nSwitchName=e "
      "Nodes=n5\n"
      "SwitchName=left Switches=a,b,c\nSwitchName=right Switches=d,e\nSwitchName=top Switches=left,right\n");
  EXPECT_EQ(topology::export_fabric(fabric, "slurm-block"),
            "BlockName=a Nodes=n1\nBlockName=b Nodes=n2\nBlockName=c Nodes=n3\nBlockName=padding\n"
            "BlockName=d Nodes=n4\nBlockName=e Nodes=n5\nBlockSizes=1,2,4\n");
}

TEST(FabricExport, YamlQuotesWhatIsNotPlainText) {
  EXPECT_EQ(base::yaml_text({{"a", {"n[1-2]", "No", "1e3", "2026-01-01", "", "x: y", "a\u2028\u0085b", "two\nlines\n"}},
                             {"b", {1, 2}},
                             {"c", true}}),
            "---\na:\n- n[1-2]\n- \"No\"\n- \"1e3\"\n- \"2026-01-01\"\n- \"\"\n- 'x: y'\n- \"a\\L\\Nb\"\n- |\n  two\n  "
            "lines\n"
            "b: [1, 2]\nc: true\n");
}

TEST(FabricExport, NamesBeyondAsciiSurviveOrAreRefused) {
  for (const std::string& name : std::vector<std::string>{"a\u2028b", "a\u0085b", "a\u00a0b", "a\ufeff", "no-topology",
                                                          "x" + replaced(std::string(40, '.'), ".", "é")}) {
    topology::Fabric fabric = fabric_of("SwitchName=l Nodes=né1\nSwitchName=m Nodes=n2\nSwitchName=top Switches=l,m");
    fabric.switches.groups[0].name = name;
    for (const char* format : {"slurm-tree", "slurm-yaml", "slinky", "k8s", "json"})
      EXPECT_EQ(network_of(fabric_of(topology::export_fabric(fabric, format))), network_of(fabric)) << format << name;
    fabric.hosts[0] = name;
    EXPECT_EQ(fabric_of(topology::export_fabric(fabric, "k8s")).hosts, fabric.hosts);
    if (!name.starts_with('a')) continue;
    EXPECT_THAT(error_of<InputError>([&] { topology::export_fabric(fabric, "slurm-yaml"); }), HasSubstr("cannot hold"));
  }
}

TEST(FabricExport, ExportThenImportLosesNothingThatTheFormatHolds) {
  Dice dice(2);
  for (int trial = 0; trial < 40; ++trial) {
    const bool rails = dice.one_in(2);
    const topology::Fabric fabric = fabric_of(random_tree(dice, dice.between(6, 30), rails) +
                                              "BlockName=no Nodes=n[0-2]\nBlockName=1e3 Nodes=n[3-5]\n");
    for (const std::string format : {"slurm-tree", "slurm-block", "slurm-yaml", "k8s", "slinky", "json"}) {
      const topology::Fabric back = fabric_of(topology::export_fabric(fabric, format));
      const bool holds_switches = format != "slurm-block" && (format != "k8s" || !rails);
      EXPECT_EQ(outline(back, back.switches) == outline(fabric, fabric.switches), holds_switches) << format;
      EXPECT_EQ(outline(back, back.domains),
                format == "slurm-tree" ? std::set<std::string>{} : outline(fabric, fabric.domains))
          << format;
      EXPECT_EQ(back.hosts.size(), format == "slurm-block" ? 6 : fabric.hosts.size());
    }
  }
  EXPECT_THAT(topology::export_fabric(fabric_of(random_tree(dice, 40) + "BlockName=b Nodes=n[0-39]"), "kai"),
              testing::ContainsRegex("tier-2\n.*/domain\n.*tier-1\n.*tier-0\n.*hostname\n$"));
}

TEST(FabricExport, NamesStayTextInEveryOutput) {
  const std::string odd = "<b>& \\n#x: $(y)\\\\";
  const auto with = [](const std::string& host, const std::string& leaf) {
    return fabric_of(fmt::format(R"({{"Instances": [{{"InstanceId": "{}", "NetworkNodes": ["{}"]}}]}})", host, leaf));
  };
  for (const char* format : {"slurm-tree", "slurm-block", "slurm-yaml", "slinky", "k8s"})
    EXPECT_THAT(fabric_of(topology::export_fabric(with("n1", odd), format)).hosts, ElementsAre("n1")) << format;
  const topology::Fabric hostile = with(odd, odd);
  for (const char* format : {"slurm-tree", "slurm-block", "hostfile"})
    EXPECT_THAT(error_of<InputError>([&] { topology::export_fabric(hostile, format); }), HasSubstr("cannot hold"));
  EXPECT_EQ(fabric_of(topology::export_fabric(hostile, "k8s")).hosts, hostile.hosts);
  const base::Source svg("svg", topology::fabric_svg(hostile));
  EXPECT_THAT(base::Xml(svg).root().last_child().text().get(), HasSubstr("<b>& ?#x"));
}

}  // namespace
}  // namespace ringside::test

#include <map>

#include "platform/topology/fabric/hostlist.hpp"
#include "tests/support/descriptions.hpp"
#include "tests/support/fabrics.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

using Lines = std::set<std::string>;

Lines switches_in(const std::string& text) {
  const topology::Fabric fabric = fabric_of(text);
  return outline(fabric, fabric.switches);
}

Lines domains_in(const std::string& text) {
  const topology::Fabric fabric = fabric_of(text);
  return outline(fabric, fabric.domains);
}

std::string refusal_of(const std::string& text) {
  return error_of<InputError>([&] { fabric_of(text); });
}

const Lines two_racks{"l1: n1 n2", "l2: n3", "top: l1 l2"};

TEST(Hostlist, ExpandsAsSlurmDoes) {
  EXPECT_THAT(topology::expand_hostlist("cn[1,3],n[09-10] x"), ElementsAre("cn1", "cn3", "n09", "n10", "x"));
  EXPECT_THAT(topology::expand_hostlist("r[1-2]-u[9-10].ib"),
              ElementsAre("r1-u9.ib", "r1-u10.ib", "r2-u9.ib", "r2-u10.ib"));
  for (const char* bad : {"n[1", "n1]", "n[]", "n[3-1]", "n[a-b]", "n[1-99999999999999999999]", "n[[1]]"})
    EXPECT_THAT(error_of<InputError>([&] { topology::expand_hostlist(bad); }), HasSubstr(bad));
  EXPECT_THAT(error_of<InputError>([] { topology::expand_hostlist("a[1-99999]b[1-99999]c[1-99999]d[1-99999]"); }),
              HasSubstr("limit of 1048576"));
}

TEST(Hostlist, CompressesToAListThatExpandsToTheSameNames) {
  EXPECT_EQ(topology::compress_hostlist({"n08", "n09", "n10", "n12", "m", "n1"}), "n[08-10,12],m,n1");
  Dice dice(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<std::string> names(dice.between(1, 12));
    for (std::string& name : names)
      name = fmt::format("{}{:0{}}{}", std::string("a.").substr(dice.between(0, 2)), dice.between(7, 12),
                         dice.one_in(9) ? 21 : dice.between(1, 3), dice.one_in(6) ? "x" : "");
    EXPECT_EQ(topology::expand_hostlist(topology::compress_hostlist(names)), names);
  }
}

TEST(FabricFile, ReadsSlurmsFormsAlike) {
  const Scratch folder;
  folder.write("more racks.conf", "SwitchName=l2 Nodes=n3\n");
  const topology::Fabric included = topology::load_fabric(
      folder.write("top.conf", "SwitchName=top Switches=l[1-2]\nINCLUDE more racks.conf\nSwitchName=l1 Nodes=n1,n2"));
  EXPECT_EQ(outline(included, included.switches), two_racks);
  EXPECT_EQ(switches_in("\xef\xbb\xbf# racks\r\nswitchname = top\tSWITCHES=\"l1,l2\" LinkSpeed=1 # top\r\n\r\n"
                        "SwitchName=l1 \\\r\n  Nodes=n[1-2]\r\nSwitchName=l2 Nodes=n3"),
            two_racks);
  EXPECT_EQ(switches_in("SwitchName=l1 Level=0 LinkSpeed=1 Nodes=n[1-2]\n"
                        "SwitchName=l2 Level=0 LinkSpeed=1 Nodes=n3\nSwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-3] "
                        "Switches=l[1-2]\n"),
            two_racks);
  EXPECT_EQ(switches_in("- topology: other\n  tree: {switches: [{switch: s, nodes: z}]}\n- topology: t\n  "
                        "cluster_default: true\n  tree:\n"
                        "    switches:\n    - {switch: top, children: 'l[1-2]'}\n    - {switch: l1, nodes: 'n[1-2]'}\n "
                        "   - {switch: l2, nodes: n3}\n"),
            two_racks);
  const std::string shown =
      "BlockName=b1 BlockIndex=0 Nodes=n[1-2] BlockSize=2\nBlockName=b2 BlockIndex=1 Nodes=n[3-4] BlockSize=2\n"
      "AggregatedBlock=b[1-2] BlockIndex=2 Nodes=n[1-4] BlockSize=4\n";
  EXPECT_EQ(domains_in(shown), (Lines{"b1: n1 n2", "b2: n3 n4"}));
  EXPECT_THAT(fabric_of(shown).block_sizes, ElementsAre(2, 4));
}

TEST(FabricFile, ReadsEveryGenerationOfKubernetesLabels) {
  const auto nodes = [](const std::string& leaf, const std::string& top, const std::string& domain) {
    std::string items;
    for (const auto& [name, rack] : {std::pair{"n1", "l1"}, {"n2", "l1"}, {"n3", "l2"}}) {
      items += fmt::format(
          R"({}{{"kind": "Node", "metadata": {{"name": "{}", "labels": {{"{}": "{}", "{}": "top", "{}": "d"}}}}, "status": {{}}}})",
          items.empty() ? "" : ",\n", name, leaf, rack, top, domain);
    }
    return R"({"kind": "List", "items": [)" + items + "]}";
  };
  const std::string nvidia = "network.topology.nvidia.com/";
  for (const std::string& text :
       {nodes("fabric.topograph.run/tier-0", "fabric.topograph.run/tier-1", "accelerator.topograph.run/domain"),
        nodes(nvidia + "leaf", nvidia + "spine", nvidia + "accelerator"),
        nodes(nvidia + "block", nvidia + "datacenter", "nvidia.com/gpu.clique"),
        nodes("network.topology.kubernetes.io/block", "network.topology.kubernetes.io/spine",
              "network.topology.kubernetes.io/accelerator"),
        nodes("topology.k8s.aws/network-node-layer-3", "topology.k8s.aws/network-node-layer-1",
              "nvidia.com/gpu.clique"),
        nodes("cloud.google.com/gce-topology-subblock", "cloud.google.com/gce-topology-block",
              "nvidia.com/gpu.clique")}) {
    EXPECT_EQ(switches_in(text), two_racks) << text;
    EXPECT_EQ(switches_in("---\n" + text), two_racks) << "as YAML";
    EXPECT_EQ(domains_in(text), Lines{"d: n1 n2 n3"});
  }
  const std::string own = nodes("example.com/rack", "example.com/row", "x");
  EXPECT_THAT(refusal_of(own), HasSubstr("--labels"));
  const topology::Fabric fabric = topology::read_fabric({"file", own}, {"example.com/rack", "example.com/row"});
  EXPECT_EQ(outline(fabric, fabric.switches), two_racks);
}

TEST(FabricFile, TellsApartSwitchesThatShareALabelsValue) {
  const auto node = [](const char* name, const char* spine) {
    return fmt::format(
        "---\nkind: Node\nmetadata:\n  name: {}\n  labels:\n    <<: {{fabric.topograph.run/tier-0: '1'}}\n    "
        "fabric.topograph.run/tier-1: '{}'\n",
        name, spine);
  };
  EXPECT_EQ(switches_in(node("a", "1") + node("b", "2") + node("c", "2")),
            (Lines{"1: 1-1", "1-1: a", "2: 2-1", "2-1: b c"}));
}

TEST(FabricFile, ReadsTheCloudsReplies) {
  const auto reply = [](const std::string& before, const std::string& entry, const std::string& after) {
    const auto one = [&](const char* name, const char* rack) { return fmt::format(fmt::runtime(entry), name, rack); };
    return before + one("n1", "l1") + ',' + one("n2", "l1") + ',' + one("n3", "l2") + after;
  };
  const std::string aws = R"({{"InstanceId": "{}", "NetworkNodes": ["top", "{}"]}})";
  for (
      const std::string& text :
      {reply(R"({"Instances": [)", aws, R"(], "NextToken": null})"),
       R"({"Instances": [], "NextToken": "x"})" + reply(R"({"Instances": [)", aws, "]}"),
       reply(
           "[",
           R"({{"name": "{}", "resourceStatus": {{"physicalHostTopology": {{"block": "top", "subblock": "{}", "host": "h"}}}}}})",
           "]"),
       reply("[", R"({{"name": "{}", "resourceStatus": {{"physicalHost": "/top/{}/h"}}}})", "]"),
       reply(R"({"data": {"items": [)",
             R"({{"instance-id": "{}", "compute-network-block-id": "top", "compute-local-block-id": "{}"}})", "]}}")}) {
    EXPECT_EQ(switches_in(text), two_racks) << text;
    EXPECT_THAT(fabric_of(text).warnings, IsEmpty());
  }
  EXPECT_THAT(fabric_of(reply(R"({"Instances": [)", aws, R"(], "NextToken": "x"})")).warnings,
              ElementsAre(HasSubstr("incomplete")));
  topology::Fabric text = fabric_of("INSTANCES\tus-west-2a\ti-1\tp5\nNETWORKNODES\ttop\nNETWORKNODES\tl1\n");
  topology::rename_hosts(text, {"names", "# id, name\ni-1, n1\n"});
  EXPECT_EQ(outline(text, text.switches), (Lines{"l1: n1", "top: l1"}));
}

TEST(FabricFile, TakesCapacityBlocksAndSubblocksForNvlinkDomains) {
  const auto reply = [](const std::string& entry, const char* none) {
    const auto one = [&](const char* name, const char* domain) {
      return fmt::format(fmt::runtime(entry), name, domain);
    };
    return '[' + one("i-1", "cr-a") + ',' + one("i-2", "cr-a") + ',' + one("i-3", "cr-b") + ',' + one("i-4", none) +
           ']';
  };
  const auto labelled = [&](const std::string& label) {
    return R"({"kind": "List", "items": )" +
           reply(R"({{"kind": "Node", "metadata": {{"name": "{}", "labels": {{")" + label + R"(": "{}"}}}}}})", "") +
           '}';
  };
  for (const std::string& text :
       {R"({"Instances": )" +
            reply(R"({{"InstanceId": "{}", "NetworkNodes": ["top"], "CapacityBlockId": "{}"}})", "null") + '}',
        reply(R"({{"name": "{}", "resourceStatus": {{"physicalHostTopology": {{"block": "top", "subblock": "{}"}}}}}})",
              ""),
        labelled("topology.k8s.aws/capacity-block-id"), labelled("cloud.google.com/gce-topology-subblock"),
        std::string(
            "INSTANCES\tz\tcr-a\ti-1\tp6e\nNETWORKNODES\ttop\nINSTANCES\tz\tcr-a\tgroup\ti-2\tp6e\nNETWORKNODES\ttop\n"
            "INSTANCES\tz\tcr-b\ti-3\tp6e\nNETWORKNODES\ttop\nINSTANCES\tz\tgroup\ti-4\tp5\nNETWORKNODES\ttop\n")}) {
    const Lines expected{"cr-a: i-1 i-2", "cr-b: i-3"};
    EXPECT_EQ(domains_in(text), expected) << text;
    for (const char* format : {"json", "k8s", "slurm-block"})
      EXPECT_EQ(domains_in(topology::export_fabric(fabric_of(text), format)), expected) << format << text;
  }
}

TEST(FabricFile, TakesASubblockForADomainOnlyWhereNvlinkJoinsIt) {
  for (const auto& [type, domains] : {std::pair{"a4x-highgpu-4g", Lines{"s: n1"}}, {"a3-ultragpu-8g", Lines{}}}) {
    EXPECT_EQ(domains_in(fmt::format("name: n1\nmachineType: zones/z/machineTypes/{}\n"
                                     "resourceStatus: {{physicalHostTopology: {{subblock: s}}}}\n",
                                     type)),
              domains);
    EXPECT_EQ(domains_in(fmt::format("metadata:\n  name: n1\n  labels:\n    node.kubernetes.io/instance-type: {}\n"
                                     "    cloud.google.com/gce-topology-subblock: s\n",
                                     type)),
              domains);
  }
}

std::string reason_in(const std::string& text) {
  const topology::Fabric fabric = fabric_of(text);
  return fabric.unavailable.empty() ? "" : fabric.unavailable.at(fabric.find({"n1"}).front());
}

TEST(FabricFile, MarksNodesOnWhichKubernetesWouldStartNothing) {
  const std::string node = "kind: Node\nmetadata:\n  name: n1\n  labels: {fabric.topograph.run/tier-0: l}\n";
  for (const auto& [rest, reason] : std::map<std::string, std::string>{
           {"spec: {unschedulable: true}", "cordoned"},
           {"spec: {unschedulable: false}", ""},
           {"  deletionTimestamp: '2026-01-01T00:00:00Z'", "being deleted"},
           {"status: {conditions: [{type: DiskPressure, status: 'False'}, {type: Ready, status: 'True'}]}", ""},
           {"status: {conditions: [{type: Ready, status: 'False'}]}", "not ready"},
           {"status: {conditions: [{type: Ready, status: Unknown}]}", "not ready"},
           {"status: {conditions: [{type: Ready, status: 'True'}, {type: DiskPressure, status: 'True'}]}",
            "DiskPressure"},
           {"spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]}",
            "tainted node.kubernetes.io/unreachable"},
           {"status: {capacity: {nvidia.com/gpu: 8}, allocatable: {nvidia.com/gpu: 0}}", "no GPU is allocatable"},
           {"status: {capacity: {nvidia.com/gpu: 8}, allocatable: {nvidia.com/gpu: 8}}", ""},
           {"spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}", ""}}) {
    EXPECT_EQ(reason_in(node + rest), reason) << rest;
  }
  EXPECT_EQ(reason_in("kind: ConfigMap\ndata: {topology.conf: 'SwitchName=l Nodes=n[0-1]'}\n---\n" + node +
                      "spec: {unschedulable: true}"),
            "cordoned");
}

TEST(FabricFile, TakesACommentsMarkAsTypedOrRefusesIt) {
  const std::string conf = "SwitchName=l Nodes=n[0-1] ";
  for (const char* mark : {"\n# ringside: unavailable n1 no fan", "#Ringside:  Unavailable n1 no fan"})
    EXPECT_EQ(reason_in(conf + mark), "no fan");
  EXPECT_THAT(error_of<InputError>([&] { fabric_of(conf + "# ringside: unavailable n01"); }),
              HasSubstr("n01 is marked as unavailable, but no host has that very name"));
}

TEST(FabricFile, MarksInstancesThatAreNotRunningAndLeavesOutEmptyHosts) {
  const std::string google = "name: n1\nresourceStatus: {physicalHost: /top/l/h}\nstatus: ";
  EXPECT_EQ(reason_in(google + "RUNNING"), "");
  EXPECT_EQ(reason_in(google + "TERMINATED"), "terminated");
  const std::string empty = "data:\n- {id: host0, instance-id: null, local-block-id: l}\n";
  const std::string oci = empty + "- id: host1\n  instance-id: n1\n  local-block-id: l\n  ";
  EXPECT_EQ(reason_in(oci + "lifecycle-state: OCCUPIED\n  health: HEALTHY"), "");
  EXPECT_EQ(reason_in(oci + "lifecycle-state: OCCUPIED\n  health: UNHEALTHY"), "unhealthy");
  EXPECT_EQ(reason_in(oci + "lifecycle-state: REPAIR"), "repair");
  EXPECT_EQ(reason_in(oci + "lifecycle-state: ACTIVE\n  lifecycle-details: DEGRADED"), "degraded");
  EXPECT_THAT(fabric_of(oci).hosts, ElementsAre("n1"));
  EXPECT_THAT(fabric_of(oci).warnings, ElementsAre("file:2: left out 1 host with no instance"));
  EXPECT_EQ(refusal_of(empty), "file:2: no host in the reply has an instance");
}

TEST(FabricFile, RefusesNamesAndLabelsThatMatchNothing) {
  const std::string node = "metadata: {name: i-1, labels: {rack: l, nvlink: d}}";
  EXPECT_THAT(error_of<InputError>([&] {
                topology::read_fabric({"file", node}, {"rack", "row"});
              }),
              HasSubstr("no node has the label row"));
  topology::Fabric fabric = topology::read_fabric({"file", node}, {"rack"});
  EXPECT_THAT(error_of<InputError>([&] {
                topology::rename_hosts(fabric, {"names", "n1 i-1\n"});
              }),
              HasSubstr("renames no host"));
  topology::rename_hosts(fabric, {"names", "\"I-1\";\"n1\"\r\n"});
  EXPECT_THAT(fabric.hosts, ElementsAre("n1"));
}

TEST(FabricFile, ReadsTopographsModels) {
  const std::string now =
      "switches:\n  top: {switches: [l1, l2]}\nblocks:\n- switch: l1\n  nodes: ['n[1-2]']\n  annotations:\n"
      "    accelerator.topology.test/domain: d\n    accelerator.topology.test/sub-domain: half\n- {switch: l2, nodes: "
      "[n3]}\n";
  EXPECT_EQ(switches_in(now), two_racks);
  EXPECT_EQ(domains_in(now), (Lines{"d: half", "half: n1 n2"}));
  const std::string before =
      "switches:\n- {name: top, switches: [l1, l2]}\n- {name: l1, capacity_blocks: [c]}\n- {name: l2, nodes: [n3]}\n"
      "capacity_blocks:\n- {name: c, nvlink: d, nodes: [n1, n2]}\n";
  EXPECT_EQ(switches_in(before), two_racks);
  EXPECT_EQ(domains_in(before), Lines{"d: n1 n2"});
}

TEST(FabricFile, FindsUpAndDownInIbnetdiscover) {
  const auto record = [](const char* name, const std::vector<std::string>& peers) {
    std::string text = fmt::format("switchguid=0x1\nSwitch\t36 \"S-{0}\"\t# \"MF0;{0}:MQM8700/U1\" lid 1\n", name);
    for (const std::string& peer : peers)
      text += fmt::format("[1]\t\"{}-{}\"[1]\t# \"{} HCA-1\" lid 2\n", peer[0] == 'l' || peer[0] == 't' ? 'S' : 'H',
                          peer, peer);
    return text;
  };
  const std::string leaves = record("l1", {"n1", "n2", "Mellanox", "top"}) + record("l2", {"n3", "n4", "top"});
  EXPECT_EQ(switches_in(leaves + record("top", {"l1", "l2", "l3", "manager"}) + record("l3", {"top"})),
            (Lines{"l1: n1 n2", "l2: n3 n4", "top: l1 l2 manager"}));
  EXPECT_EQ(switches_in(record("l1", {"n1", "l2"}) + record("l2", {"n2", "l1"})),
            (Lines{"l1: n1", "l2: n2", "direct-links: l1 l2"}));
  EXPECT_THAT(refusal_of(leaves), HasSubstr("file:6: switch S-top is undefined"));
}

TEST(FabricFile, TakesOnlyNamesThatItCanSave) {
  for (const std::string name :
       {"é", "\xe0\xa0\x80", "\xed\x9f\xbf", "\xee\x80\x80", "\xf0\x90\x80\x80", "\xf4\x8f\xbf\xbf"})
    EXPECT_THAT(topology::fabric_json(topology::read_fabric({"file", "SwitchName=l Nodes=n" + name})),
                HasSubstr('n' + name + '"'));
  for (const std::string name :
       {"\xe9", "\xc0\x80", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80"})
    EXPECT_THAT(refusal_of("SwitchName=l Nodes=n" + name),
                AllOf(HasSubstr("file:1: the byte 0x"), HasSubstr("not UTF-8")));
}

TEST(FabricFile, ReadsEveryKindOfSpaceAsASpace) {
  for (const std::string clean :
       {" SwitchName=l1 Nodes=n1,n2 \n SwitchName=top Switches=l1 \n",
        "INSTANCES z i-1 p5 \nNETWORKNODES top \nNETWORKNODES l1 \n",
        "Switch 36 \"S-1\" # \"l1\" lid 1\n[1] \"H-1\"[1] # \"n1 HCA-1\" lid 2\n",
        "kind: Node \nmetadata:\n  name: n1 \n  labels:\n    fabric.topograph.run/tier-0: l1 \n"}) {
    for (const char* space : {"\u00a0", "\u202f", "\u3000", "\u200b \ufeff"})
      EXPECT_EQ(switches_in(replaced(clean, " ", space)), switches_in(clean)) << clean;
  }
  EXPECT_THAT(topology::expand_hostlist("n1,\u00a0n2\u200b"), ElementsAre("n1", "n2"));
}

TEST(FabricFile, NamesWhatIsNoPartOfItsFormat) {
  EXPECT_THAT(refusal_of("SwitchName=l Nodes=“n[1-2]”"),
              AllOf(HasSubstr("file:1: the host list"), HasSubstr("U+201C")));
  EXPECT_THAT(refusal_of("# racks\rSwitchName=l Nodes=n1\r"), HasSubstr("file:1: a line ends with a carriage return"));
  const std::string json = topology::fabric_json(fabric_of("SwitchName=l Nodes=n1"));
  for (const std::string& clean :
       {json, std::string("SwitchName=l Nodes=n1\n"), std::string("kind: List\nitems: []\n")})
    EXPECT_THAT(refusal_of("me@login:~$ cat it\n" + clean),
                AllOf(HasSubstr("file:1: "), HasSubstr("'me@login:~$ cat it'")));
  EXPECT_THAT(refusal_of(json + "me@login:~$"), HasSubstr("in 'me@login:~$'"));
  EXPECT_THAT(refusal_of("- topology: t\n  block: {blocks: [{block: b, node: n1}]}"),
              HasSubstr("file:2: unknown key 'node'"));
  EXPECT_THAT(refusal_of("items:\n- {kind: Node., metadata: {name: n1}}"), HasSubstr("file:2: 'Node.' is not a kind"));
  EXPECT_THAT(refusal_of(json + json), HasSubstr("a second document follows"));
}

TEST(FabricFile, NamesTheLineOfEachFault) {
  const std::string leaf = "SwitchName=l Nodes=n1\n";
  EXPECT_THAT(refusal_of(leaf + "SwitchName=a Switches=b\nSwitchName=b Switches=l,a"),
              AllOf(HasSubstr("file:3: there is a cycle"), HasSubstr("a > b > a")));
  EXPECT_THAT(refusal_of(leaf + "SwitchName=a Switches=a"), HasSubstr("file:2: there is a cycle"));
  EXPECT_THAT(refusal_of(leaf + "\nSwitchName=a Switches=l,gone"), HasSubstr("file:3: switch gone is undefined"));
  EXPECT_THAT(refusal_of(leaf + leaf), HasSubstr("file:2: duplicate switch l: it is already defined at file:1"));
  EXPECT_THAT(refusal_of("BlockName=a Nodes=n1\nBlockName=b Nodes=n[1-2]"), HasSubstr("file:2: duplicate host n1"));
  EXPECT_THAT(refusal_of("BlockName=a Nodes=n1\nBlockSizes=4,12"), HasSubstr("file:2: '12' is no block size"));
  EXPECT_THAT(refusal_of(leaf + "SwitchName=m Node=n2"), HasSubstr("file:2: unknown or misplaced key 'node'"));
  EXPECT_THAT(refusal_of(leaf + "SwitchName=m Nodes=n[1-9999999]"), HasSubstr("file:2: the host list"));
  EXPECT_THAT(refusal_of("{\"kind\": \"List\",\n\"items\": [\n}"), HasSubstr("file:3: this is not valid JSON"));
  EXPECT_THAT(refusal_of("{\"fabric_version\": 2}"), HasSubstr("reads version 1"));
  EXPECT_THAT(refusal_of("a: b"), HasSubstr("not a fabric description"));
  EXPECT_THAT(refusal_of(std::string(5000, '[')), HasSubstr("limit of 100 levels"));
  EXPECT_THAT(fabric_of("SwitchName=l Nodes=n1,n1").warnings, ElementsAre(HasSubstr("file:1: duplicate n1")));
  std::string chain = leaf + "SwitchName=s0 Switches=l\n";
  std::string bomb = "a0: &a0 [x, x]\n";
  for (int step = 1; step < 60; ++step) {
    chain += fmt::format("SwitchName=s{} Switches=s{}\n", step, step - 1);
    bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", step, step - 1);
  }
  EXPECT_THAT(refusal_of(chain), HasSubstr("limit of 32 levels"));
  EXPECT_THAT(refusal_of(bomb), HasSubstr("aliases would expand past the limit"));
}

}  // namespace
}  // namespace ringside::test

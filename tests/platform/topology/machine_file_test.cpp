#include "platform/base/text.hpp"
#include "platform/base/xml.hpp"
#include "platform/topology/machine/formats/machine_view.hpp"
#include "platform/topology/machine/formats/nccl_xml.hpp"
#include "platform/topology/machine/relation.hpp"
#include "platform/topology/placement/placement.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/descriptions.hpp"
#include "tests/support/files.hpp"
#include "tests/support/machines.hpp"

namespace ringside::test {
namespace {

using testing::StartsWith;

std::string refusal(const std::string& text) {
  return error_of<InputError>([&] { machine_from(text); });
}

TEST(MachineFile, EveryFormatGivesTheSameMachine) {
  for (const std::string& text :
       {std::string(kSmi), std::string(kNccl), std::string(kHwloc), replaced(kHwloc, "\"2.0\"", "\"3.0\""),
        topology::machine_json(machine_from(kHwloc))}) {
    SCOPED_TRACE(text);
    const topology::Machine machine = machine_from(text);
    ASSERT_EQ(machine.gpus.size(), 2);
    ASSERT_EQ(machine.nics.size(), 1);
    EXPECT_EQ(machine.gpus[0].at.numa_node, 0);
    EXPECT_EQ(machine.gpus[1].at.numa_node, 1);
    EXPECT_EQ(machine.gpus[1].at.cpus, cpus("2-3,6-7"));
    EXPECT_THAT(machine.cores, ElementsAre(cpus("0,4"), cpus("1,5"), cpus("2,6"), cpus("3,7")));
    EXPECT_EQ(topology::links_between(machine, 1, 0), 2);
    EXPECT_EQ(machine.nics[0].name, "mlx5_0");
    EXPECT_EQ(topology::relation(machine.gpus[0].at, machine.nics[0].at), topology::Relation::kOneSwitch);
    EXPECT_EQ(topology::relation(machine.gpus[1].at, machine.nics[0].at), topology::Relation::kSystem);
    EXPECT_EQ(machine_from(topology::machine_json(machine)), machine);
  }
}

TEST(MachineFile, ReadsVersionOneOfItsOwnFormat) {
  const topology::Machine machine = machine_from(R"({"format": "ringside-machine", "version": 1, "allowed_cpus": "1-3",
    "cores": ["0-1", "2-3"], "caches": ["0-3"], "sockets": ["0-3"],
    "nodes": [{"id": 4, "cpus": "0-3", "usable_memory": false, "distances": {"4": 10}}],
    "gpus": [{"pci": "0001:3b:00.0", "numa_node": 4, "cpus": "0-1", "path": ["0001:00"], "link_bandwidth": 4.0,
              "link_capacity": 16.0, "lane_share": 0.25, "vendor": "amd", "name": "G", "uuid": "GPU-1",
              "instance_uuids": ["MIG-1"], "accessible": false, "measured_bandwidth": {"4": 3.5}}],
    "nics": [{"pci": null, "numa_node": null, "cpus": null, "name": "n", "rdma": true, "up": false}],
    "gpu_links": [{"from": 0, "to": null, "count": 6}]})");
  const topology::Attachment at{topology::PciAddress{1, 0x3b}, 4, {0, 1}, {"0001:00"}, 4.0, 16.0, 0.25};
  EXPECT_EQ(machine, (topology::Machine{{1, 2, 3},
                                        {{0, 1}, {2, 3}},
                                        {cpus("0-3")},
                                        {cpus("0-3")},
                                        {{4, cpus("0-3"), false, {{4, 10}}}},
                                        {{at, topology::Vendor::kAmd, "G", "GPU-1", {"MIG-1"}, false, {{4, 3.5}}}},
                                        {{{}, "n", true, false}},
                                        {{0, {}, 6}}}));
  EXPECT_EQ(machine_from(topology::machine_json(machine)), machine);
}

TEST(MachineFile, ReadsTextAsPeopleSaveIt) {
  for (const std::string clean : {kSmi, kNccl, kHwloc}) {
    for (const std::string& saved : {replaced(clean, "\n", "\r\n"), replaced(clean, "\n", "\r"), "\xef\xbb\xbf" + clean,
                                     replaced(clean, "\n", "  \n\n")}) {
      EXPECT_EQ(machine_from(saved), machine_from(clean)) << saved;
    }
  }
  for (const std::string& pasted :
       {replaced(kSmi, "\t", "    "), replaced(kSmi, "\t", "\xc2\xa0"), replaced(kSmi, "\t", " | "),
        replaced(replaced(kSmi, "\tGPU0", "\t\x1b[4mGPU0"), "ID\n", "ID\x1b[0m\n"),
        "```\n> " + replaced(kSmi, "\n", "\n> ") + "\n```", replaced(kSmi, "SYS", "soc")}) {
    EXPECT_EQ(machine_from(pasted), machine_from(kSmi)) << pasted;
  }
}

TEST(MachineFile, NamesWhatKeepsItFromBeingText) {
  std::string utf16;
  for (const char letter : std::string(kSmi)) utf16 += {letter, '\0'};
  for (const std::string& wide : {utf16, "\xff\xfe" + utf16})
    EXPECT_THAT(refusal(wide), AllOf(HasSubstr("UTF-16"), HasSubstr("save it as UTF-8")));
  EXPECT_THAT(refusal(replaced(kSmi, "Legend", "L\xe9gende")), StartsWith("file:6: the byte 0xe9 is not UTF-8"));
  for (const std::string& clean : {std::string(kNccl), topology::machine_json(machine_from(kNccl))})
    EXPECT_THAT(refusal("\nme@host:~$ cat it\n" + clean), StartsWith("file:2: 'me@host:~$ cat it' is not a machine"));
  EXPECT_THAT(refusal(topology::machine_json(machine_from(kNccl)) + "me@host:~$"),
              HasSubstr("malformed JSON in 'me@host:~$'"));
}

TEST(Text, IsPrintableWithoutControlsOrStrayBytes) {
  EXPECT_EQ(base::printable("é€𝄞 \t\x7f\u0085|\xe2\x82|\xc0\x80|\xed\xa0\x80|\xf4\x90\x80\x80|\xe2"),
            "é€𝄞 ???|??|??|???|????|?");
}

TEST(MachineFile, FindsTheMatrixAmongOtherText) {
  const std::string table = kSmi;
  for (const std::string other : {"me@host:~$ nvidia-smi topo -m\n", "\x1b[?2004l\rGPU0 and GPU1 are slow.\n",
                                  "GPU1 has the wrong CPU affinity\n", "The node has two sockets\n",
                                  "GPU0 NV2 looks right\n", "NIC0 SYS is far\n", "GPU 0: A100 (UUID: GPU-1)\n",
                                  "\tGPU0\tGPU1\n GPU0\tX\tOK\n GPU1\tCNS\tX\n\nLegend:\n\n  X = Self\n"}) {
    EXPECT_EQ(machine_from(other + table), machine_from(table)) << other;
    EXPECT_EQ(machine_from(table + other), machine_from(table)) << other;
  }
  for (const std::string& pasted :
       {"$ nvidia-smi topo -m" + table, "gpu-7: " + replaced(table, "\n", "\ngpu-7: "), replaced(table, "\t", "\u2003"),
        replaced(replaced(table, "ID\n", "ID\n|---|:-:|\n"), "GPU1", "**GPU1**")}) {
    EXPECT_EQ(machine_from(pasted), machine_from(table)) << pasted;
  }
  EXPECT_THAT(refusal(table + "GPU0 CPU Affinity\nGPU0 X 0-3\n"), StartsWith("file:8: a second matrix starts"));
  EXPECT_THAT(refusal(table + "GPU2 SYS SYS SYS 0-1 0 N/A\n"), StartsWith("file:8: GPU2 has a row but no column"));
  EXPECT_THAT(refusal(table + "GPU1 NV2 X SYS 0-1 0 N/A\n"), StartsWith("file:8: GPU1 has a second row"));
}

TEST(MachineFile, TellsNodesOfGpuMemoryFromThoseOfCpus) {
  const auto nodes = [](const std::string& first, const std::string& second) {
    std::vector<int> found;
    const std::string text =
        "GPU0\tGPU1\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\nGPU0\tX\tNV18\t" + first + "\nGPU1\tNV18\tX\t" + second;
    for (const topology::Gpu& gpu : machine_from(text).gpus) found.push_back(gpu.at.numa_node.value_or(-1));
    return found;
  };
  EXPECT_THAT(nodes("0-3\t0,3-9\t\t2", "4-7\t1,11-17\t\t10"), ElementsAre(0, 1));
  EXPECT_THAT(nodes("0-3\t0,2\t\t2", "4-7\t1,3\t\t3"), ElementsAre(0, 1));
  EXPECT_THAT(nodes("0-3\t0,2-9\t\tN/A", "4-7\t1,10-17\t\tN/A"), ElementsAre(0, 1));
  EXPECT_THAT(nodes("0-3\t0-16\t\t1", "0-3\t0-16\t\t9"), ElementsAre(0, 0));
  EXPECT_THAT(nodes("0-3\t0,3-9\t\t2", "\t1,11-17\t\t10"), ElementsAre(0, 1));
  EXPECT_THAT(nodes("0-3\t0,2\t\tN/A", "4-7\t1,3\t\tN/A"), ElementsAre(-1, -1)) << "each socket has two nodes";
  EXPECT_THAT(nodes("0-7\t0-7\t\tN/A", "8-15\t8-15\t\tN/A"), ElementsAre(-1, -1)) << "or one for each cache";
}

TEST(MachineFile, ReadsEachFormOfAffinity) {
  const auto second_gpu = [](const std::string& first, const std::string& second) {
    const topology::Attachment at =
        machine_from(replaced(replaced(kSmi, "0-1,4-5\t0", first), "2-3,6-7\t1", second)).gpus.at(1).at;
    return at.cpus.to_string() + "@" + std::to_string(at.numa_node.value_or(-1));
  };
  EXPECT_EQ(second_gpu("0-3\t0", "\t1"), "@1");
  EXPECT_EQ(second_gpu("0-7\t0-1", "0-7\t0-1"), "@-1");
  EXPECT_EQ(second_gpu("0-3\t0,2-17", "4-7\t1-17"), "4-7@1");
  EXPECT_EQ(second_gpu("0-3\tN/A", "0-3\tN/A"), "0-3@-1");
  EXPECT_EQ(second_gpu("0-3\t0", "\t"), "@-1");
  EXPECT_FALSE(machine_from("GPU0 GPU1 CPU Affinity\nGPU0 X SYS 0-63\nGPU1 SYS X 0-63\n").gpus.at(0).at.located());
  EXPECT_THAT(machine_from(replaced(kSmi, "2-3,6-7", "2-3")).cores,
              ElementsAre(cpus("0,4"), cpus("1,5"), cpus("2"), cpus("3")));
  EXPECT_THAT(refusal(replaced(kNccl, "numaid=\"0\"", "host_hash=\"0x2\" numaid=\"0\"")),
              StartsWith("file:5: the file describes several hosts"));
  EXPECT_EQ(second_gpu("N/A\tN/A", "N/A\tN/A"), "@-1");
}

TEST(MachineFile, NodesThatListTheSameCpusGetNoneAndCanBeSaved) {
  const topology::Machine machine =
      machine_from(topology::machine_json(machine_from(replaced(kSmi, "2-3,6-7", "0-1,4-5"))));
  ASSERT_EQ(machine.nodes.size(), 2);
  EXPECT_TRUE(machine.nodes[0].cpus.empty() && machine.nodes[1].cpus.empty());
  EXPECT_EQ(machine.gpus.at(1).at.numa_node, 1);
  EXPECT_EQ(topology::place_ranks(machine, 2, {0, 1}).at(1).numa_node, std::nullopt);
}

TEST(MachineFile, NamesTheLineOfAFault) {
  EXPECT_THAT(refusal(replaced(kSmi, "2-3,6-7", "-3,6-7")),
              StartsWith("file:3: GPU1's CPU affinity '-3,6-7' is damaged"));
  EXPECT_THAT(refusal(replaced(kSmi, "2-3,6-7", "1-3,6-7")), StartsWith("file:3: GPU0 and GPU1 share CPUs"));
  EXPECT_THAT(refusal(replaced(kSmi, "GPU1\tNV2", "GPU1\tNV1")), StartsWith("file:3: GPU0 and GPU1 disagree"));
  EXPECT_THAT(refusal(replaced(kSmi, "PIX\tSYS\t X", "PIX")), StartsWith("file:4: NIC0 has 1 of its 3 cells"));
  EXPECT_THAT(refusal(std::string(kSmi).substr(0, 90)), HasSubstr("file:"));
  EXPECT_THAT(refusal(replaced(kNccl, "00000033", "0000003g")),
              StartsWith("file:5: affinity=\"0000003g\" is not a CPU mask"));
  EXPECT_THAT(refusal(replaced(kNccl, "00000033", "000000cc")),
              StartsWith("file:5: NUMA nodes 1 and 0 both claim CPUs 2-3,6-7"));
  EXPECT_THAT(refusal(replaced(kNccl, "</nic>", "")), StartsWith("file:8: malformed XML"));
  EXPECT_THAT(refusal(replaced(kHwloc, "os_index=\"1\"", "os_index=\"one\"")), StartsWith("file:26: os_index"));
  EXPECT_THAT(refusal(replaced(kHwloc, "0 50000 50000 0", "0 1 1")), StartsWith("file:32: the matrix is not square"));
  EXPECT_THAT(refusal(replaced(kHwloc, "\"2.0\"", "\"4.0\"")), HasSubstr("newer than"));
  const std::string json = "{\"format\": \"ringside-machine\",\n\"version\": 1,\n\"gpus\": [{},\n{\"numa_node\": 3}]}";
  EXPECT_EQ(refusal(json), "file:4: gpus: there is no NUMA node 3");
  EXPECT_THAT(refusal(replaced(json, "{},", R"({"vendor": "NVIDIA"},)")),
              StartsWith("file:3: gpus: \"vendor\" must be"));
  EXPECT_THAT(refusal(replaced(json, ": 1", ": 2")), StartsWith("file:2: version: it is 2"));
  EXPECT_THAT(refusal(replaced(json, "{},", "{};")), StartsWith("file:3: malformed JSON"));
  EXPECT_THAT(refusal(""), HasSubstr("not a machine description"));
  EXPECT_THAT(error_of<InputError>([] { base::Source::load("/dev/zero"); }), HasSubstr("limit of 32 MiB"));
}

TEST(MachineFile, NeverExpandsOrFetchesEntities) {
  const Scratch folder;
  const std::string secret = folder.write("secret", "<!ENTITY name 'stolen'>");
  const std::string uses = replaced(kNccl, "mlx5_0", "&name;");
  EXPECT_EQ(machine_from("<!DOCTYPE system SYSTEM '" + secret + "'>" + uses).nics.at(0).name, "&name;");
  EXPECT_THAT(refusal("\n<!DOCTYPE system [<!ENTITY name SYSTEM '" + secret + "'>]>" + uses),
              StartsWith("file:2: it declares XML entities"));
  std::string deep = "<system>";
  for (int level = 0; level < 100'000; ++level) deep += "<pci>";
  EXPECT_THAT(refusal(deep + replaced(deep.substr(8), "<", "</") + "</system>"), HasSubstr("nest more than"));
  EXPECT_THAT(refusal("{\"gpus\":" + std::string(100'000, '[')), HasSubstr("nests too deeply"));
}

TEST(MachineFile, IsReadOrRefusedHoweverItIsDamaged) {
  Dice dice(9);
  int read = 0;
  for (const std::string& clean :
       {std::string(kSmi), std::string(kNccl), std::string(kHwloc), topology::machine_json(machine_from(kHwloc))}) {
    for (int trial = 0; trial < 1500; ++trial) {
      std::string text = clean;
      for (int edit = dice.between(1, 3); edit > 0; --edit) {
        text.replace(dice.between(0, static_cast<int>(text.size()) - 1), dice.between(0, 3), dice.between(0, 2),
                     "019-,fX \n\"\xff"[dice.between(0, 10)]);
      }
      try {
        const topology::Machine machine = machine_from(text);
        EXPECT_FALSE(topology::machine_text(machine).empty() || topology::machine_svg(machine).empty());
        for (const topology::Placement& rank :
             topology::place_ranks(machine, 3, machine.gpus.empty() ? std::vector<int>{} : std::vector{0})) {
          ASSERT_TRUE(!rank.cpus.empty() && machine.allowed_cpus.includes(rank.cpus)) << text;
        }
        const std::string saved = topology::machine_json(machine);
        ASSERT_NO_THROW(EXPECT_EQ(topology::machine_json(machine_from(saved)), saved) << text) << text;
        ++read;
      } catch (const InputError& error) {
        ASSERT_THAT(error.what(), testing::ContainsRegex("^file:[0-9]+: |has no CPU that a rank may use")) << text;
      }
    }
  }
  EXPECT_GT(read, 500);
}

TEST(MachineView, KeepsNamesAsText) {
  topology::Machine machine = machine_from(kHwloc);
  machine.gpus[0].name = "<script>&\x1b[2J\xff";
  EXPECT_THAT(topology::machine_text(machine), HasSubstr("GPU0  0000:12:00.0, <script>&?[2J?"));
  const base::Source picture("picture", topology::machine_svg(machine));
  EXPECT_THAT(picture.text(), AllOf(HasSubstr("&lt;script&gt;&amp;?[2J?"), HasSubstr("GPU0 to GPU1: 2 links")));
  EXPECT_STREQ(base::Xml(picture).root().name(), "svg");
}

TEST(MachineView, WritesATopologyThatNcclCanParse) {
  const topology::Machine machine = machine_from(kHwloc);
  const std::string written = topology::nccl_topology_xml(machine);
  EXPECT_THAT(written, AllOf(StartsWith("<system version=\"1\">"), Not(HasSubstr("\t"))));
  const topology::Machine back = machine_from(written);
  for (int gpu = 0; gpu < 2; ++gpu) {
    EXPECT_EQ(back.gpus.at(gpu).at.pci, machine.gpus[gpu].at.pci);
    EXPECT_EQ(back.gpus.at(gpu).at.cpus, machine.gpus[gpu].at.cpus);
  }
  EXPECT_EQ(topology::relation(back.gpus[0].at, back.nics.at(0).at), topology::Relation::kOneSwitch);
  EXPECT_THAT(error_of<InputError>([] { topology::nccl_topology_xml(make_machine(2, 1, 1, {-1})); }),
              HasSubstr("ringside probe"));
}

}  // namespace
}  // namespace ringside::test

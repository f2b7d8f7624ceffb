#include "tests/support/corpus.hpp"

#include <fstream>
#include <sstream>

#include "platform/topology/machine/formats/machine_file.hpp"
#include "platform/topology/machine/relation.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

namespace fs = std::filesystem;

std::string nodes_of(const topology::Machine& machine) {
  std::string nodes;
  for (const topology::Gpu& gpu : machine.gpus) nodes += gpu.at.numa_node ? std::to_string(*gpu.at.numa_node) : "?";
  return nodes;
}

TEST_F(Corpus, LocalityAgreesWithHwloc) {
  std::map<std::string, std::vector<std::string>> expected;
  std::ifstream table(corpus("hwloc/expected.tsv"));
  for (std::string line; std::getline(table, line);) {
    std::string file, pci, nodes, cpus;
    if (line.starts_with('#') || !(std::istringstream(line) >> file >> pci >> nodes >> cpus) || file == "file")
      continue;
    auto& gpus = expected[file];
    if (pci != "-") gpus.push_back(pci.append(" ").append(nodes.substr(0, nodes.find(','))).append(" ").append(cpus));
  }
  ASSERT_GE(expected.size(), 11);
  const Scratch folder;
  int old_files = 0;
  for (const auto& [file, gpus] : expected) {
    std::vector versions{corpus("hwloc") / file};
    // hwloc itself writes the same machine in its first format, where it can.
    if (file.find("gpumemory") == std::string::npos && file.find("nopu") == std::string::npos &&
        run_command(
            {"lstopo-no-graphics", "-i", versions[0], "--whole-io", "--export-xml-flags", "1", folder.path() / file})
                .status == 0) {
      versions.push_back(folder.path() / file);
      ++old_files;
    }
    for (const fs::path& path : versions) {
      const auto machine = run_command(ringside() + Words{"topo", "--json", "--machine", path}).json();
      std::vector<std::string> found;
      for (const auto& gpu : machine.at("gpus")) {
        found.push_back(gpu.at("pci").get<std::string>() + " " + gpu.at("numa_node").dump() + " " +
                        gpu.at("cpus").get<std::string>());
      }
      EXPECT_EQ(found, gpus) << path;
    }
  }
  EXPECT_GE(old_files, 5);
}

TEST_F(Corpus, EveryOtherDescriptionIsReadOrRefusedWithItsCause) {
  const std::map<std::string, std::string> expected{{"aws-g5.xml", "incomplete"},
                                                    {"aws-p4d.xml", "00001111"},
                                                    {"aws-p5.xml", "incomplete"},
                                                    {"azure-ncv4-graph.xml", "graph file"},
                                                    {"azure-ncv4.xml", "0123"},
                                                    {"azure-ndv4-WRONG-2023.xml", "both claim CPUs"},
                                                    {"azure-ndv4.xml", "11003322"},
                                                    {"azure-ndv5.xml", "00001111"},
                                                    {"ibm-vela-vm.xml", "11110000"},
                                                    {"rccl-mi300x-vm.xml", "00001111"},
                                                    {"rccl-rome-nps4.xml", "32217655"},
                                                    {"a800-clipped-BAD.txt", "is damaged"},
                                                    {"a800-nvswitch-spaces.txt", "00001111"},
                                                    {"dgx1v-tabs-old.txt", "????????"},
                                                    {"dual-socket-pcie-new.txt", "0011"},
                                                    {"gb200-ansi-empty-affinity.txt", "0011"},
                                                    {"nvlink-bridge-pair-na.txt", "??"}};
  for (const auto& [file, answer] : expected) {
    const base::Source source = base::Source::load(corpus(file.ends_with(".txt") ? "smi" : "nccl") / file);
    if (std::isalpha(answer[0]) != 0) {
      EXPECT_THAT(error_of<InputError>([&] { topology::read_machine(source); }),
                  AllOf(HasSubstr(file + ":"), HasSubstr(answer)));
    } else {
      EXPECT_EQ(nodes_of(topology::read_machine(source)), answer) << file;
    }
  }
  const Result doctor =
      run_command(ringside() + Words{"doctor", "--machine", corpus("nccl/azure-ndv4-WRONG-2023.xml")});
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.out, HasSubstr("contradicts itself"));
}

TEST_F(Corpus, LinksAreCounted) {
  const auto links = [](const char* file, int a, int b) {
    return topology::links_between(topology::read_machine(base::Source::load(corpus(file))), a, b);
  };
  EXPECT_EQ(links("hwloc/dgx2-v2.xml", 0, 15), 6);
  EXPECT_EQ(links("hwloc/dgx2-v3.xml", 3, 4), 6);
  EXPECT_EQ(links("smi/dgx1v-tabs-old.txt", 0, 4), 2);
  EXPECT_EQ(links("smi/dgx1v-tabs-old.txt", 0, 5), 0);
  EXPECT_EQ(links("smi/a800-nvswitch-spaces.txt", 0, 7), 8);
  EXPECT_EQ(links("nccl/rccl-mi300x-vm.xml", 2, 6), 1);
}

TEST_F(Corpus, EveryMachineSurvivesJsonAndGetsASoundPlan) {
  int machines = 0;
  for (const char* folder : {"hwloc", "nccl", "smi"}) {
    for (const auto& entry : fs::directory_iterator(corpus(folder))) {
      SCOPED_TRACE(entry.path());
      const Result planned = run_command(ringside() + Words{"plan", "--json", "--machine", entry.path()});
      if (planned.status == 2) continue;
      ++machines;
      const topology::Machine machine = topology::read_machine(base::Source::load(entry.path()));
      EXPECT_EQ(topology::read_machine(base::Source("json", topology::machine_json(machine))), machine);
      const auto plan = planned.json();
      EXPECT_EQ(plan.at("rings").at(0).size(), std::max<std::size_t>(1, machine.gpus.size()));
      for (const auto& rank : plan.at("ranks")) {
        const topology::CpuSet cpus = topology::CpuSet::parse_list(rank.at("cpus").get<std::string>()).value();
        const topology::CpuSet near =
            rank.at("gpu").is_null() ? topology::CpuSet() : machine.gpus.at(rank.at("gpu")).at.cpus;
        EXPECT_TRUE(!cpus.empty() && machine.allowed_cpus.includes(cpus) && (near.empty() || near.includes(cpus)))
            << rank;
      }
    }
  }
  EXPECT_GE(machines, 23);
}

TEST_F(Corpus, DomainsAreAuditedAgainstTheirHost) {
  const Scratch folder;
  // A host on which the q35 domain is right, and so the i440fx one cannot be.
  const std::string host = folder.write("host.xml", R"(<system version="1">
    <cpu numaid="0" affinity="00ffffff"><pci busid="0000:4d:00.0" class="0x030200"/></cpu>
    <cpu numaid="1" affinity="ffff,ff000000"><pci busid="0000:b7:00.0" class="0x030200"/></cpu></system>)");
  const auto audit = [&](const char* file) {
    return run_command(ringside() + Words{"doctor", "--machine", host, "--libvirt", corpus("libvirt") / file}).out;
  };
  EXPECT_EQ(audit("vela-a100-q35-pxb-pcie.xml"), "No problems found.\n");
  EXPECT_THAT(audit("vela-a100-i440fx-pxb.xml"),
              HasSubstr("GPU 0000:b7:00.0 is on host node 1, but its cell 0 has its vCPUs on node 0"));
  EXPECT_THAT(audit("desktop-unpinned.xml"),
              AllOf(HasSubstr("are not pinned"), HasSubstr("is not bound to a host node")));
}

}  // namespace
}  // namespace ringside::test

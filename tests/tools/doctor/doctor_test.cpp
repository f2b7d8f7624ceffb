#include "platform/base/xml.hpp"
#include "platform/topology/machine/nvml.hpp"
#include "platform/topology/machine/overlay.hpp"
#include "tests/support/descriptions.hpp"
#include "tests/support/findings.hpp"
#include "tests/support/machines.hpp"
#include "tools/doctor/machine_checks.hpp"
#include "tools/doctor/process_audit.hpp"

namespace ringside::test {
namespace {

TEST(Doctor, FindsNothingWrongWithASoundMachine) {
  EXPECT_THAT(said(doctor::check_machine(make_machine(2, 2, 1, {0, 1}), true)), IsEmpty());
  EXPECT_THAT(said(doctor::check_settings(make_machine(2, 2, 1), {})), IsEmpty());
}

TEST(Doctor, FindsUnknownLocalityAndBlamesAGuestOnlyWhenItIsOne) {
  const topology::Machine machine = make_machine(2, 2, 1, {0, -1});
  EXPECT_THAT(said(doctor::check_machine(machine, true)),
              ElementsAre(AllOf(HasSubstr("GPU 0000:02:00.0 is unknown: this virtual machine hides it"),
                                HasSubstr("pxb-pcie"))));
  EXPECT_THAT(said(doctor::check_machine(machine, false)), ElementsAre(Not(HasSubstr("virtual machine"))));
  EXPECT_THAT(said(doctor::check_machine(make_machine(1, 2, 1, {0}), true)),
              ElementsAre(HasSubstr("info: this virtual machine shows one NUMA node")));
}

TEST(Doctor, FindsACpusetThatExcludesAGpusNode) {
  topology::Machine machine = make_machine(2, 2, 1, {0, 1, 1});
  machine.allowed_cpus = cpus("0-1");
  machine.nodes[0].usable_memory = false;
  EXPECT_THAT(said(doctor::check_machine(machine, false)),
              ElementsAre(HasSubstr("(0-1) excludes NUMA node 1, beside GPUs 0000:02:00.0, 0000:03:00.0"),
                          HasSubstr("node 0, beside GPU 0000:01:00.0, has no memory")));
}

TEST(Doctor, FindsHarmfulSettings) {
  const doctor::HostSettings settings{
      .lock_limit_bytes = 65536, .numa_balancing = true, .policy_refusal = "Operation not permitted"};
  EXPECT_THAT(said(doctor::check_settings(make_machine(2, 1, 1), settings)),
              ElementsAre(HasSubstr("only 64 KiB"), HasSubstr("kernel.numa_balancing=0"), HasSubstr("SYS_NICE")));
}

TEST(Doctor, WantsRoomInDevShmForEachGpuThatItMayUse) {
  const doctor::HostSettings container{.shared_memory_bytes = 64 << 20};
  topology::Machine machine = make_machine(1, 1, 1, {0, 0, 0});
  EXPECT_THAT(said(doctor::check_settings(machine, container)),
              ElementsAre(AllOf(HasSubstr("99 MB there for 3 GPUs"), HasSubstr("--shm-size"))));
  machine.gpus[0].accessible = false;
  EXPECT_THAT(doctor::check_settings(machine, container), IsEmpty());
  EXPECT_THAT(doctor::check_settings(make_machine(1, 1, 1), {.shared_memory_bytes = 0}), IsEmpty());
}

TEST(Doctor, ChecksAnNcclFileAgainstItselfAndTheMachine) {
  const topology::Machine machine = machine_from(kHwloc);
  const auto check = [&](const std::string& text) {
    const base::Source source("topo.xml", text);
    return said(doctor::check_nccl_topology(topology::read_nccl_topology(base::Xml(source)), source.name(), &machine));
  };
  EXPECT_THAT(check(kNccl), IsEmpty());
  EXPECT_THAT(
      check(replaced(kNccl, "00000033", "000000cc")),
      ElementsAre(HasSubstr("topo.xml:5 contradicts itself"), HasSubstr("it puts CPUs 2-3,6-7 on NUMA node 0")));
  EXPECT_THAT(check("<system><cpu numaid='0'>\n<pci busid='0000:90:00.0'/></cpu></system>"),
              ElementsAre(HasSubstr("topo.xml:2 contradicts the machine: 0000:90:00.0 is on NUMA node 1, not 0")));
  EXPECT_THAT(check(replaced(kNccl, "0000:90", "0000:91")), ElementsAre(HasSubstr("no GPU at 0000:91:00.0")));
}

TEST(Doctor, AuditsWhereAProcessIs) {
  const auto bytes = doctor::own_bytes_by_node(
      "5600 default file=/usr/lib/a\\040N1=9 mapped=9 N1=9 kernelpagesize_kB=4\n"
      "7f00 prefer:0 anon=5 dirty=5 N0=3 N1=2 kernelpagesize_kB=4\n"
      "7f10 default\n"
      "7f20 default file=/anon_hugepage huge anon=1 N0=1 kernelpagesize_kB=2048\n");
  EXPECT_EQ(bytes, (std::map<int, std::uint64_t>{{0, 3 * 4096 + (2 << 20)}, {1, 2 * 4096}}));
  const topology::Machine machine = make_machine(2, 2, 1, {0, 1});
  const auto check = [&](const char* list, unsigned bus) {
    return said(doctor::check_process(machine, {7, "job", cpus(list), bytes, {topology::PciAddress{.bus = bus}}}));
  };
  EXPECT_THAT(check("0-1", 1), IsEmpty());
  EXPECT_THAT(check("1-2", 1), ElementsAre(HasSubstr("span NUMA nodes 0, 1")));
  EXPECT_THAT(check("2", 1), ElementsAre(HasSubstr("away from its GPU 0000:01:00.0"),
                                         HasSubstr("100% of the memory of process 7 (job)")));
  EXPECT_THAT(said(doctor::check_process(machine, {7, "job", cpus("0"), bytes, {{.bus = 2}, {.bus = 1}}})), IsEmpty())
      << "a stray context on a far GPU";
}

TEST(Locality, ComesFromTheDriverWhenTheFirmwareHasNone) {
  topology::Machine machine = make_machine(2, 2, 1, {-1, -1, -1, 0, 0});
  machine.nodes.push_back({.id = 2, .distances = {{0, 120}, {1, 80}}});
  const auto gpu = [](unsigned bus, const topology::CpuSet& nodes) {
    return topology::NvmlGpu{.pci = {.bus = bus}, .nodes = nodes};
  };
  topology::merge_nvml(machine, {.driver = topology::NvmlAnswer::Driver::kWorking,
                                 .gpus = {gpu(1, {1}), gpu(2, {2}), gpu(3, {0, 1}), gpu(4, {1})}});
  std::vector<int> nodes;
  for (const topology::Gpu& each : machine.gpus) nodes.push_back(each.at.numa_node.value_or(-1));
  EXPECT_THAT(nodes, ElementsAre(1, 1, -1, 0, 0));
  EXPECT_FALSE(machine.gpus[4].accessible);
}

TEST(Locality, ComesFromMeasurementOnlyWhenSomeNodeIsClearlySlower) {
  const topology::Machine machine = make_machine(4, 1, 1);
  const auto near = [&](const std::map<int, double>& bandwidths) {
    topology::Gpu gpu{.measured_bandwidth = bandwidths};
    topology::locate_by_bandwidth(machine, gpu);
    return gpu.at.cpus.to_string() + "@" + std::to_string(gpu.at.numa_node.value_or(-1));
  };
  EXPECT_EQ(near({{0, 18}, {1, 18}, {2, 24}, {3, 21}}), "2@2");
  EXPECT_EQ(near({{0, 24}, {1, 23.8}, {2, 18}, {3, 18}}), "0-1@-1");
  EXPECT_EQ(near({{0, 24}, {1, 23.8}, {2, 23.5}, {3, 24}}), "@-1");
}

TEST(Locality, ComesFromADescriptionThatFitsTheHost) {
  topology::Machine live = make_machine(2, 2, 1, {-1, -1});
  live.gpus[1].uuid = "GPU-1";
  const topology::Machine described = make_machine(2, 2, 1, {1, 0});
  EXPECT_EQ(topology::mismatch(live, described), std::nullopt);
  const topology::Gpu gpu = topology::with_devices_of(live, described).gpus[1];
  EXPECT_TRUE(gpu.uuid == "GPU-1" && gpu.at.numa_node == 0 && gpu.at.cpus == cpus("0-1"));
  EXPECT_THAT(topology::mismatch(live, make_machine(2, 2, 1, {1})).value_or(""),
              HasSubstr("does not describe GPU 0000:02:00.0"));
  EXPECT_THAT(topology::mismatch(live, make_machine(2, 2, 1, {1, 0, 0})).value_or(""),
              HasSubstr("has no GPU 0000:03:00.0"));
  EXPECT_THAT(topology::mismatch(live, make_machine(2, 4, 1, {1, 0})).value_or(""),
              HasSubstr("not all on NUMA node 0"));
}

}  // namespace
}  // namespace ringside::test

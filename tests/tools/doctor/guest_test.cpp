#include "tests/support/descriptions.hpp"
#include "tests/support/findings.hpp"
#include "tests/support/machines.hpp"
#include "tools/doctor/guest_alignment.hpp"
#include "tools/doctor/guest_audit.hpp"

namespace ringside::test {
namespace {

using testing::Contains;

/// Right for two nodes of four CPUs with a GPU on each.
constexpr const char* kAligned = R"(<domain type='kvm'>
  <name>a &amp; b</name><memory unit='GiB'>4</memory><vcpu>4</vcpu>
  <cputune><vcpupin vcpu='0' cpuset='0'/><vcpupin vcpu='1' cpuset='0-1,^0'/>
           <vcpupin vcpu='2' cpuset='4'/><vcpupin vcpu='3' cpuset='5'/></cputune>
  <numatune><memnode cellid='0' mode='strict' nodeset='0'/><memnode cellid='1' mode='strict' nodeset='1'/></numatune>
  <os><type machine='q35'>hvm</type></os>
  <cpu><topology sockets='2' cores='2' threads='1'/><numa><cell id='0' cpus='0-1'/><cell id='1' cpus='2-3'/></numa></cpu>
  <devices>
    <controller type='pci' index='1' model='pcie-expander-bus'><target busNr='200'><node>0</node></target></controller>
    <controller type='pci' index='2' model='pcie-expander-bus'><target busNr='100'><node>1</node></target></controller>
    <controller type='pci' index='16' model='pcie-root-port'><address type='pci' bus='0x02'/></controller>
    <hostdev type='pci'><source><address bus='0x01'/></source><address type='pci' bus='0x01'/></hostdev>
    <hostdev type='pci'><source><address bus='0x02'/></source><address type='pci' bus='0x10'/></hostdev>
    <hostdev type='pci'><source><address bus='0x02' function='0x1'/></source></hostdev>
    <disk type='file'><address type='pci' bus='0x01' slot='0x01'/></disk>
  </devices>
</domain>)";

doctor::Guest guest_from(const std::string& text) {
  const base::Source source("domain", text);
  return doctor::read_guest(base::Xml(source));
}

std::vector<std::string> audit(const std::string& from, const std::string& to,
                               const std::vector<int>& gpu_nodes = {0, 1}) {
  return said(doctor::check_guest(guest_from(replaced(kAligned, from, to)), make_machine(2, 4, 1, gpu_nodes)));
}

TEST(GuestAudit, AcceptsAnAlignedGuest) { EXPECT_THAT(audit("kvm", "qemu"), IsEmpty()); }

TEST(GuestAudit, FindsEachDisagreement) {
  EXPECT_THAT(audit("kvm", "qemu", {0, 0}),
              ElementsAre(HasSubstr("GPU 0000:02:00.0 is on host node 0, but its cell 1 has its vCPUs on node 1")));
  EXPECT_THAT(audit("<address type='pci' bus='0x10'/>", ""),
              ElementsAre(HasSubstr("GPU 0000:02:00.0 is on no expander bus")));
  EXPECT_THAT(audit("nodeset='1'", "nodeset='0'"),
              ElementsAre(HasSubstr("cell 1 has its vCPUs on host node 1 but its memory on node 0"),
                          HasSubstr("its cell 1 has its memory on node 0")));
  EXPECT_THAT(audit("cpuset='5'", "cpuset='2'"), ElementsAre(HasSubstr("vCPUs of cell 1 run on host nodes 0, 1")));
  EXPECT_THAT(audit("cpuset='5'", "cpuset='4'"), ElementsAre(HasSubstr("overcommitted")));
  EXPECT_THAT(audit("cpuset='5'", "cpuset='50'"), ElementsAre(HasSubstr("error: vCPUs are pinned to CPUs 50")));
  EXPECT_THAT(audit("<vcpupin vcpu='3' cpuset='5'/>", ""), Contains(HasSubstr("vCPUs 3 are not pinned")));
  EXPECT_THAT(audit("<vcpu>4", "<vcpu>9"), Contains(HasSubstr("overcommitted: the guest has 9 and the host has 8")));
  EXPECT_THAT(audit("<memnode cellid='1' mode='strict' nodeset='1'/>", "<memory mode='interleave' nodeset='0-1'/>"),
              ElementsAre(HasSubstr("cell 1 is interleaved over host nodes 0-1")));
  EXPECT_THAT(audit("<memnode cellid='1' mode='strict' nodeset='1'/>", ""),
              ElementsAre(HasSubstr("cell 1 is not bound")));
  EXPECT_THAT(audit("cpus='0-1'", "cpus='0,2'"), Contains(HasSubstr("cell 0 (vCPUs 0,2) cuts across")));
  EXPECT_THAT(audit("kvm", "qemu", {}),
              ElementsAre(HasSubstr("none of the 3 passed-through devices is a GPU of this host")));
}

TEST(GuestAudit, FindsTooMuchMemoryAndFarHelpersAndAlignmentMendsBoth) {
  topology::Machine host = make_machine(3, 4, 1, {0, 1});
  for (topology::NumaNode& node : host.nodes) node.memory_bytes = std::uint64_t{10} << 30U;
  std::string text =
      replaced(replaced(kAligned, "'GiB'>4", "'GiB'>24"), "<cputune>", "<cputune><emulatorpin cpuset='3,8'/>");
  text = replaced(replaced(text, "cpus='0-1'", "cpus='0-1' memory='14' unit='GiB'"), "cpus='2-3'",
                  "cpus='2-3' memory='10485760'");
  EXPECT_THAT(
      said(doctor::check_guest(guest_from(text), host)),
      ElementsAre(HasSubstr("I/O threads are pinned to CPUs 8,"),
                  HasSubstr("error: 14336 MiB of the guest's memory is bound to host node 0, which has 10240")));

  const base::Source source("domain", text);
  const doctor::Guest aligned = guest_from(doctor::align_guest(base::Xml(source), host, {}).xml);
  EXPECT_THAT(said(doctor::check_guest(aligned, host)), IsEmpty());
  EXPECT_EQ(aligned.memory_kibibytes, 18U << 20U);
  EXPECT_EQ(aligned.helper_pins, cpus("0-7"));
}

TEST(GuestAudit, NamesTheLineOfAFault) {
  const auto refusal = [](const std::string& from, const std::string& to) {
    return error_of<InputError>([&] { audit(from, to); });
  };
  EXPECT_THAT(refusal("vcpu='3'", "vcpu='4'"), HasSubstr("domain:4: there is no vCPU 4"));
  EXPECT_THAT(refusal("<node>1", "<node>7"), HasSubstr("domain:10: the guest has no cell '7'"));
  EXPECT_THAT(refusal("port'><address type='pci' bus='0x02'", "port'><address type='pci' bus='0x10'"),
              HasSubstr("domain:11: the PCI controllers form a loop"));
  EXPECT_THAT(refusal("cpuset='4'", "cpuset='four'"), HasSubstr("domain:4: cpuset=\"four\""));
}

TEST(GuestAlignment, GivesGuestsWithDifferentGpusDifferentCores) {
  const topology::Machine host = make_machine(1, 12, 1, {0, 0, 0});
  const base::Source source("domain", kAligned);
  const auto pinned = [&](int gpu) {
    topology::CpuSet all;
    for (const topology::CpuSet& pin : guest_from(doctor::align_guest(base::Xml(source), host, {gpu}).xml).pins)
      all |= pin;
    return all.to_string();
  };
  EXPECT_THAT((std::vector{pinned(0), pinned(1), pinned(2)}), ElementsAre("8-11", "4-7", "0-3"));
}

TEST(GuestAlignment, PassesItsOwnAuditOnAnyHost) {
  Dice dice(10);
  for (int trial = 0; trial < 300; ++trial) {
    const int nodes = dice.between(1, 4);
    std::vector<int> gpu_nodes(dice.between(1, 8));
    for (int& node : gpu_nodes) node = dice.between(0, nodes - 1);
    const topology::Machine host = make_machine(nodes, dice.between(1, 6), dice.between(1, 2), gpu_nodes);
    std::vector<int> chosen{0};
    for (int gpu = 1; gpu < std::ssize(gpu_nodes); ++gpu) {
      if (dice.one_in(2)) chosen.push_back(gpu);
    }
    const base::Source before(
        "before", replaced(replaced(kAligned, "<vcpu>4", "<vcpu>" + std::to_string(dice.between(4, 40))), "q35",
                           trial % 2 == 0 ? "q35" : "pc"));
    const std::string after = doctor::align_guest(base::Xml(before), host, chosen).xml;
    const doctor::Guest guest = guest_from(after);
    ASSERT_THAT(said(doctor::check_guest(guest, host)), IsEmpty()) << after;
    std::vector<int> passed;
    for (const doctor::Guest::Device& device : guest.devices) {
      if (const auto gpu = host.find_gpu(device.on_host)) passed.push_back(*gpu);
    }
    ASSERT_THAT(passed, testing::UnorderedElementsAreArray(chosen));
    ASSERT_THAT(after, AllOf(HasSubstr("<name>a &amp; b</name>"), HasSubstr("<disk type=\"file\" />")));
  }
}

}  // namespace
}  // namespace ringside::test

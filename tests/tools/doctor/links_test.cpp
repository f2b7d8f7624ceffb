#include <fmt/core.h>

#include "platform/topology/machine/discovery.hpp"
#include "tests/support/descriptions.hpp"
#include "tests/support/files.hpp"
#include "tests/support/findings.hpp"
#include "tests/support/machines.hpp"
#include "tools/doctor/gpu_health.hpp"
#include "tools/doctor/machine_checks.hpp"
#include "tools/doctor/peer_traffic.hpp"

namespace ringside::test {
namespace {

/// A tree of PCI devices as Linux shows it.
class Sysfs {
 public:
  /// `route` goes from a root port down to the device.
  void add(const std::filesystem::path& route, const std::map<std::string, std::string>& files = {}) const {
    const std::filesystem::path folder = "devices/pci0000:00" / route;
    std::filesystem::create_directories(path() / folder);
    std::filesystem::create_directories(path() / "bus/pci/devices");
    for (const auto& [name, text] : files) scratch.write(folder / name, text);
    const std::filesystem::path link = path() / "bus/pci/devices" / route.filename();
    if (!std::filesystem::exists(link)) std::filesystem::create_directory_symlink(path() / folder, link);
  }

  /// A card for 16 lanes at 32 GT/s.
  void add_card(int bus, const char* port_speed, int port_lanes, const char* speed, int lanes) const {
    const std::string port = fmt::format("0000:00:{:02x}.0", bus);
    add(port, {{"max_link_speed", port_speed}, {"max_link_width", std::to_string(port_lanes)}});
    add(fmt::format("{}/0000:{:02x}:00.0", port, bus), {{"max_link_speed", "32.0 GT/s PCIe\n"},
                                                        {"max_link_width", "16\n"},
                                                        {"current_link_speed", speed},
                                                        {"current_link_width", std::to_string(lanes)}});
  }

  [[nodiscard]] const std::filesystem::path& path() const { return scratch.path(); }

  Scratch scratch;
};

constexpr const char* kGen1 = "2.5 GT/s PCIe\n";
constexpr const char* kGen4 = "16.0 GT/s PCIe\n";
constexpr const char* kGen5 = "32.0 GT/s PCIe\n";

std::vector<std::string> found_in(const topology::Machine& machine, const doctor::LiveLinks& live = {}) {
  return said(doctor::check_machine(machine, false, live));
}

topology::Machine with_gpus(int count) { return make_machine(1, 2, 1, std::vector<int>(count, 0)); }

TEST(DoctorLinks, FindsPcieLinksThatHaveTrainedLow) {
  topology::Machine machine = with_gpus(4);
  const Sysfs sysfs;
  sysfs.add_card(1, kGen1, 1, kGen5, 16);  // A hypervisor's port, whose figures mean nothing.
  sysfs.add_card(2, kGen5, 16, kGen5, 4);
  sysfs.add_card(3, kGen5, 16, kGen1, 16);
  sysfs.add_card(4, "Unknown\n", 0, "Unknown\n", 0);
  topology::read_link_states(machine, sysfs.path());
  const auto narrow = HasSubstr(
      "warning: the PCIe link of GPU 0000:02:00.0 has trained below its speed, on too few lanes: 15.8 GB/s of 63.0");
  EXPECT_THAT(found_in(machine),
              ElementsAre(narrow, AllOf(HasSubstr("info: "), HasSubstr("4.0 GB/s of 63.0"), HasSubstr("under load"))));
  EXPECT_THAT(found_in(machine, {.loaded_gpus = {2}}),
              ElementsAre(narrow, AllOf(HasSubstr("warning: "), Not(HasSubstr("idle")))));

  topology::Machine described = with_gpus(2);
  described.gpus[0].at.link_bandwidth = 31.5;
  described.gpus[1].at.link_bandwidth = 7.9;
  EXPECT_THAT(found_in(described), ElementsAre(HasSubstr("7.9 GB/s of 31.5")));
}

TEST(DoctorLinks, FindsASlotThatHoldsACardBack) {
  topology::Machine machine = with_gpus(2);
  const Sysfs sysfs;
  const auto found = [&] {
    topology::read_link_states(machine, sysfs.path());
    EXPECT_EQ(machine_from(topology::machine_json(machine)), machine);
    return found_in(machine);
  };
  sysfs.add_card(1, kGen4, 16, kGen4, 16);
  sysfs.add_card(2, kGen4, 16, kGen4, 16);
  EXPECT_THAT(found(), AllOf(testing::SizeIs(2), Each(HasSubstr("info: the PCIe slot")))) << "a host of an older kind";
  sysfs.add_card(1, kGen5, 16, kGen5, 16);
  EXPECT_THAT(
      found(),
      ElementsAre(HasSubstr("warning: the PCIe slot of GPU 0000:02:00.0 is slower than the card: 31.5 GB/s of 63.0")));
  machine.gpus.erase(machine.gpus.begin());
  sysfs.add_card(2, kGen5, 8, kGen5, 8);
  EXPECT_THAT(found(),
              ElementsAre(HasSubstr("warning: the PCIe slot of GPU 0000:02:00.0 has fewer lanes than the card")));
  machine.gpus[0].name = "NVIDIA GH200 480GB";
  EXPECT_THAT(found(), IsEmpty());
}

TEST(DoctorLinks, NamesExactlyTheGpusThatHaveLostNvlinksToTheSwitches) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    const int gpus = 3 + static_cast<int>(random() % 14);
    const int bad = static_cast<int>(random() % gpus);
    const int left = static_cast<int>(random() % 19);
    if (gpus == 3 && left == 0) continue;  // That is what a bridged pair and a third card look like.
    std::string matrix;
    for (int a = 0; a < gpus; ++a) matrix += fmt::format("\tGPU{}", a);
    matrix += "\tCPU Affinity\tNUMA Affinity\n";
    for (int a = 0; a < gpus; ++a) {
      matrix += fmt::format("GPU{}", a);
      for (int b = 0; b < gpus; ++b) {
        const int links = a == bad || b == bad ? left : 18;
        matrix += a == b ? "\tX" : links == 0 ? "\tSYS" : fmt::format("\tNV{}", links);
      }
      matrix += "\t0-1\t0\n";
    }
    const std::vector<std::string> found = found_in(machine_from(matrix));
    if (left == 18) {
      EXPECT_THAT(found, IsEmpty());
    } else {
      EXPECT_THAT(found, ElementsAre(AllOf(HasSubstr(fmt::format("warning: GPU {} has {} NVLink", bad, left)),
                                           HasSubstr("has 18"))))
          << matrix;
    }
  }
}

TEST(DoctorLinks, TellsALostDirectLinkFromUnevenWiring) {
  topology::Machine machine = with_gpus(4);
  machine.gpu_links = {{0, 1, 6}, {0, 2, 6}, {0, 3, 6}, {1, 2, 6}, {1, 3, 6}, {2, 3, 5}};
  EXPECT_THAT(found_in(machine),
              ElementsAre(HasSubstr("warning: GPUs 0000:03:00.0, 0000:04:00.0 each have 17 NVLinks")));
  machine.gpu_links = {{0, 1, 1}, {0, 2, 1}, {0, 3, 2}, {1, 2, 2}, {1, 3, 1}, {2, 3, 2}};
  EXPECT_THAT(found_in(machine), ElementsAre(HasSubstr("info: "))) << "half of a mesh of eight";
  machine.gpu_links = {{0, 1, 12}};
  EXPECT_THAT(found_in(machine), ElementsAre(HasSubstr("warning: "))) << "a missing bridge";
  machine.gpus[3].name = "another model";
  EXPECT_THAT(found_in(machine), ElementsAre(HasSubstr("info: "))) << "a card that has no partner";
  machine.gpus[2].instance_uuids = {"MIG-1"};
  EXPECT_THAT(found_in(machine), IsEmpty());
}

TEST(DoctorLinks, FindsNvlinksThatAllOfABaseboardHasLostButNotThoseThatAGuestLacks) {
  const auto found = [](int gpus, int links, bool guest, bool live) {
    topology::Machine machine = with_gpus(gpus);
    for (int gpu = 0; gpu < gpus; ++gpu) {
      machine.gpus[gpu].name = "NVIDIA H200";
      machine.link_gpus(gpu, std::nullopt, links);
    }
    return said(doctor::check_nvlinks(machine, guest, {.nvlinks_listed = live}));
  };
  EXPECT_THAT(found(8, 14, true, true), ElementsAre(HasSubstr("each have 14 NVLinks, where this model has 18")));
  EXPECT_THAT(found(4, 0, false, true), ElementsAre(HasSubstr("warning: ")));
  EXPECT_THAT(found(8, 18, false, true), IsEmpty());
  EXPECT_THAT(found(1, 0, true, true), IsEmpty());
  EXPECT_THAT(found(4, 0, true, true), IsEmpty());
  EXPECT_THAT(found(8, 0, false, false), IsEmpty()) << "a description that lists no links";
}

TEST(DoctorLinks, FindsRdmaPortsThatAreDownOrSlowerThanTheirKind) {
  topology::Machine machine = with_gpus(0);
  const Sysfs sysfs;
  const auto port = [&](unsigned bus, unsigned function, const char* board, const char* rate, bool up) {
    const std::string name = fmt::format("mlx5_{}", machine.nics.size());
    sysfs.scratch.write("class/infiniband/" + name + "/board_id", board);
    sysfs.scratch.write("class/infiniband/" + name + "/ports/1/link_layer", "InfiniBand\n");
    sysfs.scratch.write("class/infiniband/" + name + "/ports/1/rate", rate);
    machine.nics.push_back(
        {.at = {.pci = topology::PciAddress{.bus = bus, .function = function}}, .name = name, .rdma = true, .up = up});
    topology::read_link_states(machine, sysfs.path());
  };
  port(1, 0, "MT_1\n", "400 Gb/sec (4X NDR)\n", true);
  port(2, 0, "MT_2\n", "200 Gb/sec (4X HDR)\n", true);
  port(2, 1, "MT_2\n", "10 Gb/sec (4X SDR)\n", false);
  const auto spare = HasSubstr("info: RDMA port mlx5_2 is down");
  EXPECT_THAT(found_in(machine), ElementsAre(spare)) << "a card for storage, with one cable";
  port(3, 0, "MT_1\n", "100 Gb/sec (1X NDR)\n", true);
  port(4, 0, "MT_1\n", "10 Gb/sec (4X SDR)\n", false);
  EXPECT_THAT(
      found_in(machine),
      ElementsAre(spare,
                  HasSubstr("warning: RDMA port mlx5_3 runs at 100 Gbit/s, where another of its kind runs at 400"),
                  HasSubstr("warning: RDMA port mlx5_4 is down")));
  port(5, 1, "MT_2\n", "200 Gb/sec (4X HDR)\n", true);
  EXPECT_THAT(found_in(machine).front(), HasSubstr("warning: RDMA port mlx5_2 is down"))
      << "a like card uses its second port";
  EXPECT_EQ(machine_from(topology::machine_json(machine)).nics, machine.nics);
}

/// A port's registers: error reporting at 0x100, which leads to ACS at 0xf24.
std::string config_with_acs(char control) {
  std::string bytes(4096, '\0');
  bytes.replace(0x100, 4, "\x01\x00\x41\xf2", 4);
  bytes.replace(0xf24, 6, "\x0d\x00\x01\x00\x5f\x00", 6);
  bytes[0xf2a] = control;
  return bytes;
}

TEST(DoctorLinks, FindsAcsAndTheIommuBetweenPeers) {
  topology::Machine machine = with_gpus(3);
  const Sysfs sysfs;
  const std::string top = "0000:00:01.0/0000:10:00.0/";
  sysfs.add("0000:00:01.0", {{"config", config_with_acs(0x1d)}});  // A root port, which peers' traffic never reaches.
  sysfs.add(top + "0000:11:00.0", {{"config", config_with_acs(0x01)}});
  sysfs.add(top + "0000:11:00.0/0000:01:00.0", {{"iommu_group/type", "identity\n"}});
  sysfs.add(top + "0000:11:01.0/0000:02:00.0");
  sysfs.add("0000:00:02.0/0000:20:00.0/0000:21:00.0",
            {{"config", config_with_acs(0x1d)}});  // Above a GPU with no peer.
  sysfs.add("0000:00:02.0/0000:20:00.0/0000:21:00.0/0000:03:00.0");
  const auto found = [&](const std::string& config) {
    sysfs.add(top + "0000:11:01.0", {{"config", config}});
    return said(doctor::check_peer_traffic(machine, sysfs.path()));
  };
  EXPECT_THAT(found(config_with_acs(0)), IsEmpty());
  EXPECT_THAT(found(config_with_acs(0x1d)),
              ElementsAre(AllOf(HasSubstr("warning: ACS"), HasSubstr("port 0000:11:01.0 /"))));
  EXPECT_THAT(found(std::string(64, '\0')),
              ElementsAre(AllOf(HasSubstr("info: ACS was not checked"), HasSubstr("root"))));
  EXPECT_THAT(found(std::string(4096, '\xff')), IsEmpty()) << "a list of capabilities that loops";
  sysfs.add(top + "0000:11:01.0/0000:02:00.0", {{"iommu_group/type", "DMA-FQ\n"}});
  EXPECT_THAT(found(config_with_acs(0)),
              ElementsAre(HasSubstr("warning: the IOMMU translates the addresses of GPU 0000:02:00.0,")));
  std::filesystem::create_symlink("../drivers/vfio-pci", sysfs.path() / "bus/pci/devices/0000:02:00.0/driver");
  EXPECT_THAT(found(config_with_acs(0x1d)), IsEmpty()) << "a GPU that is passed through";
}

TEST(DoctorLinks, TakesNoIdleOrHardWorkingGpuForAFaultyOne) {
  const auto found = [](std::uint64_t reasons) {
    return said(doctor::check_gpu_health("0", {.reading = {705, 1410, reasons}}));
  };
  for (const std::uint64_t harmless : {0x0, 0x1, 0x2, 0x10, 0x100}) EXPECT_THAT(found(harmless), IsEmpty());
  EXPECT_THAT(found(0x4), ElementsAre(HasSubstr("info: the clock of GPU 0 is throttled (power cap): 705 MHz of 1410")));
  EXPECT_THAT(found(0x24), ElementsAre(HasSubstr("warning: the clock of GPU 0 is throttled (power cap, thermal)")));
  EXPECT_THAT(found(0x88), ElementsAre(HasSubstr("warning: the clock of GPU 0 is throttled (power brake)")));
  EXPECT_THAT(found(0x8), ElementsAre(HasSubstr("warning: the clock of GPU 0 is throttled (hardware slowdown)")));
}

}  // namespace

}  // namespace ringside::test

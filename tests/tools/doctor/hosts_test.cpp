#include <fmt/core.h>

#include <functional>

#include "platform/base/json.hpp"
#include "tests/support/findings.hpp"
#include "tests/support/machines.hpp"
#include "tools/doctor/comparison.hpp"
#include "tools/doctor/host_table.hpp"

namespace ringside::test {
namespace {

topology::Machine known_good() {
  topology::Machine machine = make_machine(2, 4, 2, {0, 0, 1, 1});
  for (topology::NumaNode& node : machine.nodes) {
    node.memory_bytes = 512'000'000'000;
    machine.sockets.push_back(node.cpus);
  }
  for (int index = 0; index < 4; ++index) {
    machine.gpus[index].at.link_bandwidth = machine.gpus[index].at.link_capacity = 63;
    machine.link_gpus(index, std::nullopt, 18);
    machine.nics.push_back(
        {.at = {.link_capacity = 63}, .name = fmt::format("mlx5_{}", index), .rdma = true, .bandwidth = 50});
  }
  return machine;
}

std::vector<std::string> after(const std::function<void(topology::Machine&)>& change) {
  topology::Machine host = known_good();
  change(host);
  return said(doctor::compare_machines(host, known_good()));
}

TEST(KnownGoodHost, ShowsWhatAHostLacks) {
  using Host = topology::Machine;
  const auto only = [](const char* text) { return ElementsAre(AllOf(HasSubstr(text), Not(HasSubstr("info: ")))); };
  EXPECT_THAT(after([](Host& host) {
                host.gpus.erase(host.gpus.begin() + 1);
                host.gpu_links.pop_back();
              }),
              only("it has 3 GPUs, where the known good host has 4: it lacks GPU 0000:02:00.0"));
  EXPECT_THAT(after([](Host& host) { host.gpus[1].accessible = false; }), only("does not offer GPU 0000:02:00.0"));
  EXPECT_THAT(after([](Host& host) { host.gpus[1].name = "A100"; }),
              only("model A100, where the known good host has H100"));
  EXPECT_THAT(after([](Host& host) { host.gpu_links[2].count = 17; }), only("GPU 0000:03:00.0 has 17 NVLinks"));
  EXPECT_THAT(after([](Host& host) { host.gpu_links.clear(); }), testing::SizeIs(4));
  EXPECT_THAT(after([](Host& host) { host.gpus[0].at.lane_share = 0.5; }), only("PCIe link of 31.5 GB/s"));
  EXPECT_THAT(after([](Host& host) { host.gpus[0].at.numa_node = 1; }), only("is on NUMA node 1"));
  EXPECT_THAT(after([](Host& host) { host.nics[3].up = false; }), only("3 RDMA ports up"));
  EXPECT_THAT(after([](Host& host) { host.nics[1].bandwidth = 25; }),
              only("200 Gbit/s, where the known good host has 400"));
  EXPECT_THAT(after([](Host& host) { host.nics[1].at.link_capacity = 31.5; }),
              only("an RDMA card has a PCIe link of 31.5"));
  EXPECT_THAT(after([](Host& host) { host.nodes[1].memory_bytes -= 32'000'000'000; }), only("of memory"));
  EXPECT_THAT(after([](Host& host) {
                host.cores = make_machine(2, 4, 1).cores;
                host.nodes[0].cpus = cpus("0-3");
                host.nodes[1].cpus = cpus("4-7");
              }),
              only("it has 8 CPUs, where the known good host has 16"));
}

TEST(KnownGoodHost, AllowsWhatDiffersBetweenSoundHosts) {
  EXPECT_THAT(after([](topology::Machine& host) {
                for (unsigned index = 0; index < 4; ++index)
                  host.gpus[index].at.pci = topology::PciAddress{.domain = index + 1};
                host.gpus[0].at.link_bandwidth = 4;  // It is idle.
                host.gpus[1].uuid = "GPU-1";
                host.gpus[1].name = "the driver's name for it";
                host.nodes[0].memory_bytes -= 100'000'000;
                host.nics[0].name = "ibp1s0";
                host.nics.push_back({.name = "one more", .rdma = true, .bandwidth = 12.5});
              }),
              IsEmpty());
  doctor::Findings findings{{doctor::Severity::kWarning, "mlx5_8 is down", "-"},
                            {doctor::Severity::kWarning, "mlx5_0 is down", "-"}};
  doctor::excuse_shared(findings, {findings.front()});
  EXPECT_THAT(said(findings),
              ElementsAre("info: mlx5_8 is down (as on the known good host) / -", "warning: mlx5_0 is down / -"));
}

std::vector<doctor::HostResult> named_hosts(int count) {
  std::vector<doctor::HostResult> hosts(count);
  for (int index = 0; index < count; ++index) hosts[index].name = fmt::format("n{}", index);
  return hosts;
}

/// Takes the measurements that `doctor` would, in a cluster whose links have these rates.
std::vector<doctor::HostResult> survey(int count, const std::function<double(int, int)>& rate) {
  std::vector<doctor::HostResult> hosts = named_hosts(count);
  int rounds = 0;
  doctor::survey_links(hosts, [&](const doctor::Pairing& pairing) {
    std::vector<double> arrivals(count);
    for (int host = 0; host < count; ++host) {
      if (pairing[host] < 0) continue;
      EXPECT_EQ(pairing[pairing[host]], host);
      arrivals[host] = rate(pairing[host], host);
    }
    ++rounds;
    return arrivals;
  });
  EXPECT_LE(rounds, 22);
  for (int host = 0; count > 1 && host < count; ++host) EXPECT_TRUE(hosts[host].links.contains((host + 1) % count));
  doctor::name_outliers(hosts, {});
  return hosts;
}

TEST(Outliers, AreTheHostsWithSlowCardsAndNotTheirNeighboursOrThoseAtAThinUplink) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 500; ++trial) {
    const int rack = 2 + static_cast<int>(random() % 7);
    const int count = rack * (2 + static_cast<int>(random() % 5));
    const double uplink = trial % 2 == 0 ? 25e9 : 50e9;
    std::set<int> slow;
    for (auto left = random() % (1 + std::max(1, count / 6)); left > 0; --left)
      slow.insert(static_cast<int>(random() % count));
    const auto hosts = survey(count, [&](int a, int b) {
      const double noise = 1 - 0.02 * ((a + b) % 5);
      return noise * (slow.contains(a) || slow.contains(b) ? 12e9 : a / rack == b / rack ? 50e9 : uplink);
    });
    std::vector<std::string> expected;
    expected.reserve(slow.size());
    for (const int host : slow) expected.push_back(hosts[host].name);
    EXPECT_EQ(doctor::hosts_to_drain(hosts), expected) << doctor::hosts_text(hosts);
  }
  for (const int count : {1, 2, 3, 5})
    EXPECT_THAT(doctor::hosts_to_drain(survey(count, [](int, int) { return 1e9; })), IsEmpty());
  EXPECT_THAT(doctor::hosts_to_drain(survey(3, [](int from, int) { return from == 2 ? 0 : 1e9; })), ElementsAre("n2"));
}

TEST(Outliers, LeaveOutALinkThatWasSlowOnlyOnce) {
  int disturbed = 2;
  const auto hosts = survey(6, [&](int a, int b) { return a + b == 1 && disturbed-- > 0 ? 1e6 : 1e9; });
  EXPECT_THAT(hosts[0].links, ElementsAre(std::pair(1, 1e9), std::pair(5, 1e9)));
}

TEST(Outliers, AmongCopiesGoByTheSameGpuOfOtherHostsOrOfTheKnownGoodOne) {
  std::vector<doctor::HostResult> hosts = named_hosts(4);
  for (doctor::HostResult& host : hosts) {
    host.gpus = {"A", "B"};
    host.copies = {{0, 50e9}, {1, 25e9}};
    host.findings = {{doctor::Severity::kInfo, "all have this", "nothing"}};
  }
  hosts[1].copies[0] = 45e9;
  hosts[2].copies[0] = 25e9;
  topology::Machine good = make_machine(1, 1, 1, {0, 0});
  good.gpus[1].measured_bandwidth = {{0, 30}, {1, 50}};
  EXPECT_THAT(doctor::slow_copies(hosts, good),
              ElementsAre(ElementsAre(1), ElementsAre(1), ElementsAre(0, 1), ElementsAre(1)));
  doctor::name_outliers(hosts, {});
  EXPECT_THAT(doctor::hosts_text({hosts.front()}), HasSubstr("Only one host was checked"));
  EXPECT_THAT(doctor::hosts_text(hosts), Not(HasSubstr("Only one host")));
  EXPECT_THAT(doctor::hosts_text(hosts),
              AllOf(testing::ContainsRegex("\nn1 +2 +0 +0 +25 GB/s +- +ok\nn2 .* drain: copies to GPU A reach 25 "
                                           "GB/s, where 50 GB/s is usual\n"),
                    HasSubstr("\nOn n[0-3]:\ninfo: all have this\n")));
  const auto document = nlohmann::json::parse(doctor::hosts_json(hosts));
  EXPECT_EQ(document.at("drain"), nlohmann::json({"n2"}));
  EXPECT_EQ(document.at("hosts")[1].at("copies")[0], nlohmann::json({{"gpu", "A"}, {"bytes_per_second", 45e9}}));
}

}  // namespace

}  // namespace ringside::test

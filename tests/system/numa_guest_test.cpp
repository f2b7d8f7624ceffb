#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"
#include "tests/system/rig.hpp"
#include "tests/system/standin.hpp"

namespace ringside::test {
namespace {

/// Two sockets of two cores, with two GPUs each and no driver, and a third node with only memory.
/// Booting is slow, so one boot runs every command of numa_guest_job.
class NumaGuest : public Rig {};

std::vector<std::string> placements(const nlohmann::json& report) {
  std::vector<std::string> all;
  for (const auto& rank : report.at("ranks")) {
    all.push_back(rank.at("gpu").dump() + " " + rank.at("cpus").get<std::string>() + "@" + rank.at("numa_node").dump());
    EXPECT_GE(rank.at("local_page_fraction"), 0.99);
    EXPECT_EQ(rank.at("pinned"), true);
  }
  return all;
}

TEST_F(NumaGuest, RanksAndTheirPagesLandBesideTheirGpus) {
  const Scratch folder;
  write_pictures(folder, "train", 16);
  const Result boot = run_command(Words{"env", "GUEST_TIMEOUT=280", "GUEST_OUT=" + folder.path().string()} +
                                  rig("numa-guest") + Words{source("tests/system/numa_guest_job")} + ringside() +
                                  Words{has_standins() ? built("tests/standins") : ""});
  ASSERT_EQ(boot.status, 0) << boot.out << boot.err;
  const auto report = [&](const char* name) { return nlohmann::json::parse(read_file(folder.path() / name)); };
  EXPECT_THAT(placements(report("train.json")), ElementsAre(R"("0000:43:00.0" 0@0)", R"("0000:44:00.0" 1@0)",
                                                            R"("0000:83:00.0" 2@1)", R"("0000:84:00.0" 3@1)"));
  EXPECT_THAT(report("train.json").at("warnings").dump(), HasSubstr("no NVIDIA driver: training on the CPU"));
  EXPECT_THAT(placements(report("train-cpu.json")), ElementsAre("null 0-1@0", "null 2-3@1"));

  const auto text = [&](const char* name) { return read_file(folder.path() / name); };
  const std::string beside_each =
      "0 0000:43:00.0 0 prefer:0\n1 0000:44:00.0 1 prefer:0\n2 0000:83:00.0 2 prefer:1\n3 0000:84:00.0 3 prefer:1\n";
  EXPECT_EQ(text("default"), beside_each);
  EXPECT_EQ(text("unbound"), beside_each);
  EXPECT_EQ(text("two"), "0 0000:84:00.0 2-3 bind:1\n1 0000:43:00.0 0-1 bind:0\n");
  EXPECT_EQ(
      text("cpuset"),
      "0 0000:43:00.0 1 prefer:0\n1 0000:44:00.0 1 prefer:0\n2 0000:83:00.0 3 prefer:1\n3 0000:84:00.0 3 prefer:1\n");
  EXPECT_EQ(
      text("one-node"),
      "0 0000:43:00.0 0 prefer:0\n1 0000:44:00.0 1 prefer:0\n2 0000:83:00.0 0 prefer:0\n3 0000:84:00.0 1 prefer:0\n");

  EXPECT_THAT(text("doctor"),
              AllOf(HasSubstr("NUMA balancing is on"), Not(HasSubstr("cpuset")), Not(HasSubstr("unknown"))));
  EXPECT_THAT(text("doctor-cpuset"),
              HasSubstr("the cpuset (0-1) excludes NUMA node 1, beside GPUs 0000:83:00.0, 0000:84:00.0"));
  EXPECT_THAT(text("doctor-bound"), AllOf(HasSubstr("MB on node 0"), HasSubstr("No problems found")));
  EXPECT_THAT(text("doctor-moved"), AllOf(HasSubstr("away from its GPU"), HasSubstr("on other nodes than its CPUs")));
  EXPECT_THAT(text("doctor-hidden"), HasSubstr("this virtual machine hides it"));

  const std::string swapped = "0 0000:84:00.0 2-3 prefer:1\n1 0000:43:00.0 0-1 prefer:0\n";
  EXPECT_EQ(text("hidden"), "0 0000:84:00.0 0-1 prefer:0\n1 0000:43:00.0 2-3 prefer:1\n");
  EXPECT_EQ(text("described"), swapped);
  if (!has_standins()) return;
  EXPECT_EQ(text("from-driver"), swapped);
  EXPECT_EQ(text("probed"), swapped);
}

}  // namespace
}  // namespace ringside::test

// Files that earlier versions stored. Whole checkpoints are in fault_test.cpp, and scaling results in report_test.cpp.
// release_test.cpp has the files of a release, with all that it said of them.

#include "runtime/train/checkpoint/version1.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/descriptions.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

TEST(Stored, TheFirstCheckpointFormatHasTheSettingsThatTheSameOptionsGiveToday) {
  for (auto& stored : nlohmann::json::parse(read_file(source("tests/stored/checkpoint-states-1.json")))) {
    const Scratch folder;
    const Result result = run_command(ringside() + Words{"train", "--steps", "3", "--checkpoint", folder.path()} +
                                      stored.at("options").get<Words>());
    ASSERT_EQ(result.status, 0) << result.err;
    const auto today = nlohmann::json::parse(read_file(folder.path() / "step-000000003/state.json"));
    nlohmann::json& upgraded = stored.at("state");
    train::upgrade_from_version_1(upgraded);
    EXPECT_EQ(upgraded.at("data"), today.at("data"));
    for (const auto& [key, value] : upgraded.at("settings").items())
      EXPECT_EQ(value, today.at("settings").value(key, nlohmann::json())) << key;
  }
}

TEST(Stored, TheFirstMachineFormatStillOpens) {
  const auto plan = run_command(ringside() + Words{"plan", "--json", "--ranks", "2", "--machine",
                                                   source("tests/stored/machine-1.json")})
                        .json();
  EXPECT_EQ(plan.at("ranks")[1].at("cpus"), "4-7");
  EXPECT_EQ(plan.at("ranks")[1].at("numa_node"), 1);
  EXPECT_EQ(plan.at("ranks")[1].at("nic"), 0);
  EXPECT_EQ(plan.at("bottleneck"), "NVLink from GPU0 to GPU1");
}

TEST(Stored, TheFirstFabricFormatStillOpens) {
  EXPECT_THAT(run_command(ringside() + Words{"fabric", "show", source("tests/stored/fabric-1.json")}).out,
              HasSubstr("  top\n    a  2 hosts: n[1-2]\n    b  1 host: n3\n"));
}

TEST(Stored, TheFirstReportFormatStillOpensAndSoDoesTodays) {
  const auto predicted = [](const std::string& report) {
    return run_command(ringside() +
                       Words{"predict", "--json", "--system", "dgx-a100", "--gpus", "1", "--report", report})
        .json();
  };
  const auto first = predicted(source("tests/stored/report-1.json"));
  EXPECT_EQ(first.at("gradient_bytes"), 2679040);
  EXPECT_NEAR(first.at("samples_per_second"), 13327, 150);

  const Scratch folder;
  write_pictures(folder, "train", 300);
  const Result today = run_command(ringside() + Words{"train", "--json", "--data", folder.path()});
  EXPECT_EQ(predicted(folder.write("report.json", today.out)).at("gradient_bytes"), today.json().at("gradient_bytes"));
}

TEST(Stored, AScalingResultPredictsFromItsSmallestRunAndSaysThatItWasOnACpu) {
  const auto answer = run_command(ringside() + Words{"predict", "--json", "--system=dgx-2", "--gpus=2", "--report",
                                                     source("tests/stored/scaling-1.json")})
                          .json();
  EXPECT_THAT(answer.at("warnings").dump(), AllOf(HasSubstr("on a CPU"), Not(HasSubstr("2 ranks"))));
}

TEST(Stored, OpensWhenSavedOnWindows) {
  const Scratch folder;
  for (const auto& [name, reader] :
       std::map<std::string, Words>{{"machine", {"topo", "--machine"}},
                                    {"fabric", {"fabric", "show"}},
                                    {"scaling", {"scale", "--from"}},
                                    {"report", {"predict", "--system=dgx-2", "--gpus=8", "--report"}}}) {
    const std::string clean = source("tests/stored/" + name + "-1.json");
    const std::string saved = "\xef\xbb\xbf\r\n" + replaced(read_file(clean), "\n", "\r\n");
    const Result result = run_command(ringside() + reader + Words{folder.write(name, saved)});
    EXPECT_EQ(result.status, 0) << result.err;
    EXPECT_EQ(result.out, run_command(ringside() + reader + Words{clean}).out);
  }
}

}  // namespace
}  // namespace ringside::test

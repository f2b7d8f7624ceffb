#include <cmath>
#include <set>

#include "platform/base/text.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"
#include "tests/system/rig.hpp"

namespace ringside::test {
namespace {

using nlohmann::json;

Words planted(const Words& plan) { return Words{built("tests/planted"), "steps=15"} + plan; }

using RigReport = Rig;

TEST_F(RigReport, CountsTheBytesThatEachRankSends) {
  const json report = run_command(rig("two-racks") + Words{"mpirun"} + planted({"floats=500000", "steps=6"})).json();
  EXPECT_NEAR(report.at("hops").back().at("bytes").get<double>(), 6 * 1.5 * 2e6, 5000);
}

TEST_F(RigReport, TraceAlignsTheClocksOfHosts) {
  const Scratch folder;
  write_pictures(folder, "train", 300);
  const Words train =
      ringside() + Words{"train", "--data", folder.path(), "--steps", "5", "--trace", folder.path() / "trace.json"};
  // The second rank's clock is an hour ahead.
  const Result result = run_command(
      mpirun(1) + train + Words{":", "-np", "1", "unshare", "--time", "--fork", "--monotonic", "3600"} + train);
  ASSERT_EQ(result.status, 0) << result.err;
  std::set<std::pair<int, int>> computing;
  const json trace = json::parse(read_file(folder.path() / "trace.json"));
  for (const json& event : trace.at("traceEvents")) {
    if (event.at("name") != "compute") continue;
    computing.emplace(event.at("pid"), event.at("args").at("step"));
    // No command outlives five minutes. bench/reports.py checks how closely the clocks are aligned.
    EXPECT_LT(std::abs(event.at("ts").get<double>()), 300e6) << "the hour is still there";
  }
  EXPECT_EQ(computing.size(), 10);
}

class Scale : public testing::Test {
 protected:
  Scale() { write_pictures(folder, "train", 600); }

  [[nodiscard]] Words scale(const Words& options) const {
    return ringside() + Words{"scale", "--data", folder.path(), "--steps", "4", "--repeats", "1"} + options;
  }
  [[nodiscard]] std::string path(const char* name) const { return folder.path() / name; }

  Scratch folder;
};

TEST_F(Scale, AccountsForEveryPointWithTheSameCoresForEachRank) {
  const json result =
      run_command(scale({"--ranks", "2,1", "--json", "--cores-per-rank", "999", "--repeats", "3"})).json();
  const json& runs = result.at("runs");
  ASSERT_EQ(runs.size(), 2);
  EXPECT_EQ(runs[0].at("efficiency"), 1);
  EXPECT_EQ(runs[1].at("global_batch"), 256);
  EXPECT_DOUBLE_EQ(runs[1].at("efficiency"),
                   runs[1].at("samples_per_second").get<double>() / runs[0].at("samples_per_second").get<double>() / 2);
  EXPECT_LT(runs[1].at("slowest"), runs[1].at("samples_per_second"));
  EXPECT_GT(runs[1].at("fastest"), runs[1].at("samples_per_second"));
  double points = 100 * runs[1].at("efficiency").get<double>();
  for (const double lost : runs[1].at("points_lost")) points += lost;
  EXPECT_NEAR(points, 100, 1e-6);
  EXPECT_EQ(runs[0].at("report").at("cores_per_rank"), runs[1].at("report").at("cores_per_rank"));
  EXPECT_THAT(run_command(scale({"--global-batch", "50"})).out,
              AllOf(HasSubstr("Strong scaling"), HasSubstr("\n2      1      50 ")));
  EXPECT_EQ(run_command(scale({"--ranks", "1,x"})).status, 2);
  EXPECT_EQ(run_command(scale({"--data", "/no/such/folder"})).status, 2);
}

TEST_F(Scale, DescribesTheDataOnce) {
  const Result result = run_command(scale({"--ranks", "1,2"}));
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(base::split(result.err, '\n'), testing::Contains(HasSubstr("data: ")).Times(1));
}

TEST_F(Scale, AblatesAndTunesAnyProgramAndOutlivesAFailedRun) {
  const Result result = run_command(
      Words{"taskset", "-c", "0"} + ringside() +
      Words{"scale", "--ranks", "1,2,3", "--repeats", "1", "--ablate", "--tune", "--save", path("saved.json"), "--",
            "sh", "-c", R"(echo "$RINGSIDE_OVERRIDE" >>"$0"; test $OMPI_COMM_WORLD_SIZE != 3 && exec "$@")",
            path("seen")} +
      planted({"steps=8", "read_ms=10"}));
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.out, AllOf(HasSubstr("The run on 3 ranks failed"), HasSubstr("2 ranks share cores"),
                                HasSubstr("gradient compression")));
  const json saved = json::parse(read_file(path("saved.json")));
  EXPECT_EQ(saved.at("runs").size(), 2);
  EXPECT_EQ(saved.at("ablations").size(), 6);
  EXPECT_EQ(saved.at("tuning").size(), 7);
  EXPECT_THAT(read_file(path("seen")), AllOf(HasSubstr("prefetch=off"), HasSubstr("workers=4")));
}

TEST_F(Scale, ComparesWithASavedResultAndKeepsNamesAsText) {
  json saved = json::parse(read_file(source("tests/stored/scaling-1.json")));
  const auto against = [&](const std::string& text) {
    return run_command(ringside() + Words{"scale", "--from", source("tests/stored/scaling-1.json"), "--compare",
                                          folder.write("old.json", text)});
  };
  EXPECT_EQ(against(saved.dump()).status, 0);
  saved["runs"][1]["samples_per_second"] = saved["runs"][1]["samples_per_second"].get<double>() * 1.2;
  EXPECT_EQ(against(saved.dump()).status, 1);
  EXPECT_THAT(against(saved.dump()).out, HasSubstr("regression"));
  EXPECT_THAT(against(saved.dump().substr(0, 500)).messages("error"), ElementsAre(HasSubstr("old.json is damaged")));
  EXPECT_THAT(against(R"({"version": 1, "runs": [{}]})").messages("error"),
              ElementsAre(HasSubstr("damaged: key 'samples_per_second'")));
  EXPECT_THAT(against(R"({"version": 7})").messages("error"), ElementsAre(HasSubstr("has version 7")));

  const std::string odd = "=<script>\"&,";
  saved["host"] = saved["runs"][1]["report"]["ranks"][0]["host"] = saved["command"][0] = odd;
  ASSERT_EQ(run_command(ringside() + Words{"scale", "--from", folder.write("odd.json", saved.dump()), "--html",
                                           path("page.html"), "--csv", path("table.csv")})
                .status,
            0);
  EXPECT_THAT(read_file(path("page.html")), AllOf(HasSubstr("=&lt;script&gt;"), Not(HasSubstr("<script")),
                                                  Not(testing::ContainsRegex("src=|href=|url\\("))));
  EXPECT_THAT(read_file(path("table.csv")), HasSubstr(",\"'=<script>\"\"&, "));
}

TEST_F(RigReport, ScalesOverHostsAndInsideASlurmAllocation) {
  const Words study = ringside() + Words{"scale", "--json", "--ranks", "1,2", "--repeats", "1"};
  const Words program = Words{"--"} + planted({"steps=3"});
  const auto last_host = [](const Words& command) {
    return run_command(command).json().at("runs")[1].at("report").at("ranks")[1].at("host");
  };
  EXPECT_EQ(last_host(rig("two-racks") + study + Words{"--hosts", "a1,b2"} + program), "b2");
  EXPECT_EQ(last_host(rig("mini-slurm") + Words{"salloc", "-N2", "-n2"} + study + program), "n3");
}

}  // namespace
}  // namespace ringside::test

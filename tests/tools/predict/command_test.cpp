#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <sstream>

#include "platform/base/json.hpp"
#include "tests/tools/predict/reports.hpp"
#include "tools/predict/systems.hpp"

namespace ringside {
namespace {

using nlohmann::json;
using testing::HasSubstr;

class PredictCommand : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder_); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void write(const std::string& name, const std::string& text) const { std::ofstream(folder_ / name) << text; }

  [[nodiscard]] std::string read(const std::string& name) const {
    return (std::ostringstream() << std::ifstream(folder_ / name).rdbuf()).str();
  }

  /// Standard output, from a shell in the test's folder.
  [[nodiscard]] std::string run(const std::string& options, int expected_status = 0) const {
    const std::string command = fmt::format("cd '{}' && '{}' predict {}", folder_.string(), RINGSIDE_PROGRAM, options);
    FILE* pipe = popen(command.c_str(), "r");
    std::string output;
    for (int byte = std::fgetc(pipe); byte != EOF; byte = std::fgetc(pipe)) output += static_cast<char>(byte);
    const int status = pclose(pipe);
    EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == expected_status) << options << '\n' << output;
    return output;
  }

  [[nodiscard]] json ask(const std::string& options) const { return json::parse(run(options + " --json")); }
  [[nodiscard]] double figure(const char* name, const std::string& options) const { return ask(options).at(name); }

  /// A row of published.json, whose source is beside it.
  static std::string cluster_of(const json& row) {
    std::string options = "--system " + row.at("system").get<std::string>();
    if (row.contains("network_gbit")) options += fmt::format(" --network {}Gbit", row["network_gbit"].dump());
    if (row.contains("latency_us")) options += fmt::format(" --latency {}us", row["latency_us"].dump());
    if (row.contains("gpus_per_host")) options += " --gpus-per-host " + row["gpus_per_host"].dump();
    if (row.contains("algorithm")) options += " --algorithm " + row["algorithm"].dump();
    return options;
  }

  static void expect_within(const json& range, double value) {
    EXPECT_LE(range.at("low"), value);
    EXPECT_GE(range.at("high"), value);
  }

  static json published(const char* kind) { return json::parse(std::ifstream(PUBLISHED_FIGURES)).at(kind); }

 private:
  std::filesystem::path folder_ = fmt::format("{}/ringside-predict-{}", testing::TempDir(), getpid());
};

TEST_F(PredictCommand, IsWithin20PercentOfPublishedAllReduceTimes) {
  int checked = 0;
  for (const json& row : published("all_reduce")) {
    for (const auto& [mib, microseconds] : row.at("microseconds_by_mib").items()) {
      const json answer =
          ask(fmt::format("{} --gpus {} --gradient-bytes {}M", cluster_of(row), row.at("gpus").dump(), mib));
      const double seconds = answer.at("allreduce_seconds");
      expect_within(answer.at("allreduce_seconds_range"), microseconds.get<double>() / 1e6);
      EXPECT_NEAR(seconds * 1e6 / microseconds.get<double>(), 1, 0.2) << row.at("name") << " at " << mib << " MiB";
      ++checked;
    }
  }
  EXPECT_GT(checked, 50);
}

// Tables B and F have losses that are not communication. bench/predict.py reports their errors.
TEST_F(PredictCommand, IsWithin5PointsOfPublishedEfficiencies) {
  int checked = 0;
  for (const json& row : published("training")) {
    if (row.at("table") != "A" && row.at("table") != "C") continue;
    const bool is_global = row.value("batch_is_global", false);
    const int base = is_global ? 8 : 1;
    const double base_speed = row.at("speed_by_gpus").at(std::to_string(base));
    const auto modelled = [&](int gpus) {
      const double step = row.at("batch").get<double>() / base_speed * base / (is_global ? gpus : 1);
      return figure("efficiency", fmt::format("{} --gpus {} --gradient-bytes {} --step-seconds {}", cluster_of(row),
                                              gpus, row.at("gradient_bytes").dump(), step));
    };
    const double base_efficiency = modelled(base);
    for (const auto& [count, speed] : row.at("speed_by_gpus").items()) {
      const int gpus = std::stoi(count);
      if (gpus == base) continue;
      EXPECT_NEAR(modelled(gpus) / base_efficiency, speed.get<double>() / base_speed * base / gpus, 0.05)
          << row.at("name") << " on " << gpus;
      ++checked;
    }
  }
  EXPECT_EQ(checked, 29);
}

TEST_F(PredictCommand, ItsRangeHoldsThePublishedEfficienciesOfEvenWorkAndWidensWithCommunication) {
  int checked = 0;
  for (const json& row : published("training")) {
    const json& speeds = row.at("speed_by_gpus");
    if (row.at("table") != "A" && !speeds.contains("512")) continue;
    for (const auto& [gpus, speed] : speeds.items()) {
      const double lone = speeds.at("1");
      const json answer = ask(fmt::format("{} --gpus {} --gradient-bytes {} --step-seconds {}", cluster_of(row), gpus,
                                          row.at("gradient_bytes").dump(), row.at("batch").get<double>() / lone));
      const json& range = answer.at("efficiency_range");
      expect_within(range, std::min(1.0, speed.get<double>() / lone / std::stoi(gpus)));
      EXPECT_LT(range.at("high").get<double>() - range.at("low").get<double>(), gpus == "512" ? 0.35 : 0.1);
      ++checked;
    }
  }
  EXPECT_EQ(checked, 20);
  // With nothing but one large all-reduce, the range is that of its time and the step's own error.
  const json bound =
      ask("--system cpu --gpus 2 --network 1Gbit --gradient-bytes 1000G --bucket-bytes 1G --step-seconds 1");
  EXPECT_NEAR(bound.at("efficiency_range").at("low").get<double>() / bound.at("efficiency").get<double>(), 0.95 / 1.25,
              1e-3);
}

TEST_F(PredictCommand, NamingTheRateThatAHostHasChangesNothing) {
  const std::string job =
      "--system dgx-h100 --gpus 512 --gradient-bytes 100MB --step-seconds 0.02 --jitter 0 --target 0.96";
  EXPECT_EQ(run(job + " --network 3200Gbit"), run(job));
  EXPECT_THAT(run(job), testing::AllOf(HasSubstr("96% is met"), testing::Not(HasSubstr("no rate"))));
}

TEST_F(PredictCommand, EveryLeverThatItNamesReachesTheTargetAndNoneIsDeniedWhenThatIsMet) {
  std::mt19937 random(5);
  const auto one_of = [&](const std::vector<std::string>& options) { return options[random() % options.size()]; };
  std::map<std::string, int> named;
  for (int round = 0; round < 40; ++round) {
    std::string job = "--batch 512 --gpus " + one_of({"8", "32", "512"});
    job += " --system " + one_of({"dgx-h100", "dgx-1v", "dgx-a100 --network 123.4Gbit", "cpu --network 10Gbit"});
    job += " --gradient-bytes " + one_of({"10M", "300M", "4G"});
    job += one_of({"", " --accumulate 3", " --scaling strong", " --jitter 0", " --bucket-bytes 1M", " --no-overlap"});
    const double step = std::stod(one_of({"0.02", "0.3", "2"}));
    job += fmt::format(" --step-seconds {}", step);
    // Close to what it gives, where rounding and a search's steps could tell against it.
    const double present = figure("efficiency", job);
    const double wanted = std::min(1.0, present * std::stod(one_of({"0.9", "1", "1.00001", "1.02"})));
    job += fmt::format(" --target {}", wanted);
    SCOPED_TRACE(job);
    const json answer = ask(job);
    const json& target = answer.at("target");
    expect_within(answer.at("efficiency_range"), present);
    EXPECT_EQ(target.at("met"), present >= wanted);
    if (present >= wanted) {
      EXPECT_THAT(run(job), testing::Not(testing::ContainsRegex("no [a-z ]+ reaches")));
      EXPECT_LE(target.at("network_bits_per_second"), answer.at("network_bits_per_second"));
    }
    for (const auto& [field, option] : {std::pair("network_bits_per_second", "network"),
                                        {"accumulate", "accumulate"},
                                        {"bucket_bytes", "bucket-bytes"},
                                        {"batch_factor", "step-seconds"}}) {
      const json& lever = target.at(field);
      if (lever.is_null()) continue;
      const json value = option == std::string("step-seconds") ? json(lever.get<double>() * step * (1 + 1e-9)) : lever;
      EXPECT_GE(figure("efficiency", fmt::format("{} --{} {}", job, option, value.dump())), wanted) << option;
      named[field] += present < wanted ? 1 : 0;
    }
    if (target.at("accumulate") > 1) {
      EXPECT_LT(figure("efficiency", fmt::format("{} --accumulate {}", job, target.at("accumulate").get<int>() - 1)),
                wanted);
    }
  }
  EXPECT_THAT(named, testing::AllOf(testing::SizeIs(4), testing::Each(testing::Pair(testing::_, testing::Gt(2)))));
}

TEST_F(PredictCommand, DoesNotBlameALinkWhoseRateHardlyMatters) {
  const std::string job = "--system cpu --gpus 1024 --network 10Gbit --gradient-bytes ";
  EXPECT_THAT(run(job + "2M"), testing::ContainsRegex("Bottleneck +latency"));
  EXPECT_THAT(run(job + "2G"), testing::ContainsRegex("Bottleneck +the network link"));
}

TEST_F(PredictCommand, ShowsEnoughDigitsToTellAMissFromTheTarget) {
  // The all-reduce takes 1 s, after a step of 4 s or just under.
  const std::string job =
      "--system cpu --gpus 2 --network 8Mbit --payload-share 1 --latency 0 --gradient-bytes 1MB "
      "--no-overlap --jitter 0 --target 80% --step-seconds ";
  EXPECT_THAT(run(job + "3.995"), testing::AllOf(HasSubstr("79.98%,"), HasSubstr("80% is not met")));
  EXPECT_THAT(run(job + "4.001"), testing::AllOf(HasSubstr("80.0%,"), HasSubstr("80% is met")));
}

TEST_F(PredictCommand, AListOfSizesGivesEachOnesOwnAnswerBesideTheMeasuredRuns) {
  json scaling{{"version", 1}};
  for (const auto& [ranks, speed] : {std::pair(1, 640), {2, 1152}, {4, 1920}})
    scaling["runs"].push_back({{"ranks", ranks},
                               {"global_batch", 64 * ranks},
                               {"samples_per_second", speed},
                               {"report", json::parse(kReport)}});
  write("scaling.json", scaling.dump());
  const std::string job = "--report scaling.json --system dgx-a100 --target 0.9 --gpus ";
  const json answer = ask(job + "64,2,8,2 --html curve.html");
  ASSERT_EQ(answer.at("curve").size(), 3);
  for (int place = 0; const char* size : {"2", "8", "64"})
    EXPECT_EQ(answer.at("curve")[place++], ask(job + size).at("curve")[0]);
  EXPECT_EQ(answer.at("efficiency"), answer.at("curve")[2].at("efficiency"));
  ASSERT_EQ(answer.at("measured").size(), 3);
  EXPECT_NEAR(answer.at("measured")[1].at("efficiency"), 0.9, 1e-9);
  EXPECT_NEAR(answer.at("measured")[2].at("efficiency"), 0.75, 1e-9);
  EXPECT_THAT(run(job + "2,8,64"), testing::AllOf(testing::ContainsRegex("\n4 [ -]+1920 +75.0%\n"),
                                                  HasSubstr("\n4     |" + std::string(30, ' ') + "x ")));
  EXPECT_THAT(
      read("curve.html"),
      testing::AllOf(HasSubstr("<svg"), HasSubstr("4: 75.0%, measured"), HasSubstr("Modelled, not measured"),
                     HasSubstr(fmt::format("64: {:.1f}%, modelled", 100 * answer.at("efficiency").get<double>()))));

  EXPECT_THAT(answer.at("warnings").dump(), testing::Not(HasSubstr("outside")));
  EXPECT_THAT(ask(job + "4").at("warnings").dump(),
              HasSubstr("the measured 75.0% on 4 GPUs is outside the modelled range"));

  const json strong = ask(job + "2,8 --scaling strong");
  EXPECT_EQ(strong.at("measured").size(), 1);
  EXPECT_THAT(strong.at("warnings").dump(), HasSubstr("another batch at their size: 2, 4"));
}

TEST_F(PredictCommand, AMeasuredRunThatAccumulatedHidesOnlyBehindItsLastBackward) {
  json report = json::parse(kReport);
  write("scaling.json",
        json{{"version", 1},
             {"command", {"ringside", "train", "--accumulate=4"}},
             {"runs", {{{"ranks", 1}, {"global_batch", 64}, {"samples_per_second", 640}, {"report", report}}}}}
            .dump());
  report["accumulation"] = 4;
  write("run.json", report.dump());
  // The buckets take 1 s in all, and the first is ready a third of the way through a backward of 0.04 / 4 s.
  const std::string job = "--system cpu --gpus 2 --network 24Mbit --latency 0 --payload-share 1 --jitter 0 --report ";
  for (const char* file : {"run.json", "scaling.json"})
    EXPECT_NEAR(figure("step_seconds", job + file), 0.1 + 1 - 0.01 * 2 / 3, 1e-9);
}

TEST_F(PredictCommand, LabelsItsFiguresAsModelled) {
  const std::string job = "--system dgx-a100 --gpus 16384 --gradient-bytes 1e9";
  EXPECT_THAT(run(job), testing::StartsWith("Modelled"));
  const json bare = ask(job);
  EXPECT_EQ(bare.at("modelled"), true);
  EXPECT_EQ(bare.at("efficiency"), nullptr);
  const json timed = ask(job + " --step-seconds 500ms --batch 8");
  EXPECT_EQ(timed.at("allreduce_seconds"), bare.at("allreduce_seconds"));
  double parts = 0;
  for (const json& part : timed.at("step_parts")) parts += part.get<double>();
  EXPECT_NEAR(timed.at("efficiency"), 0.5 / parts, 1e-9);
  EXPECT_NEAR(timed.at("samples_per_second"), 8 * 16384 / parts, 1e-3);
}

TEST_F(PredictCommand, OneGpuLosesNothing) {
  for (const std::string& system : predict::system_names()) {
    const json answer = ask("--gpus 1 --gradient-bytes 1G --step-seconds 0.1 --system " + system);
    EXPECT_EQ(answer.at("allreduce_seconds"), 0) << system;
    EXPECT_EQ(answer.at("efficiency"), 1) << system;
  }
}

TEST_F(PredictCommand, ItsAnswersToATargetReachIt) {
  const std::string job = "--system dgx-1v --gpus 64 --gradient-bytes 2.6GB";
  const json target = ask(job + " --network 25Gbit --step-seconds 1 --batch 4 --target 81%").at("target");
  EXPECT_EQ(target.at("met"), false);
  const double rate = target.at("network_bits_per_second");
  const double factor = target.at("batch_factor");
  EXPECT_THAT(figure("efficiency", fmt::format("{} --network {} --step-seconds 1", job, rate)),
              testing::DoubleNear(0.815, 0.005));
  EXPECT_THAT(figure("efficiency", fmt::format("{} --network 25Gbit --step-seconds {}", job, factor)),
              testing::DoubleNear(0.815, 0.005));
  EXPECT_EQ(target.at("batch"), std::ceil(4 * factor));
  EXPECT_THAT(run(job + " --step-seconds 0.01 --target 0.9"), HasSubstr("no rate reaches it"));
}

TEST_F(PredictCommand, AccumulatingHidesOnlyBehindTheLastBackward) {
  const std::string job = "--system cpu --gpus 2 --network 1Gbit --gradient-bytes 1G --step-seconds 1 --jitter 0";
  EXPECT_NEAR(figure("step_seconds", job + " --optimizer-seconds 0.25 --accumulate 5"),
              figure("step_seconds", job + " --optimizer-seconds 0.25") + 4 * 0.75, 1e-9);
}

TEST_F(PredictCommand, TakesAReportAMachineAndAFabric) {
  write("run.json", kReport);
  write("racks.conf", "SwitchName=a Nodes=a[1-2]\nSwitchName=b Nodes=b[1-2]\nSwitchName=top Switches=a,b\n");
  const std::string racks =
      "--report run.json --system cpu --gpus 4 --network 400Mbit --uplink 24Mbit --latency 0 --payload-share 1 "
      "--fabric racks.conf --hosts a1,b1,a2,b2";
  EXPECT_NEAR(figure("allreduce_seconds", racks), 1.5, 1e-9);
  EXPECT_NEAR(figure("allreduce_seconds", racks + " --rings rank-order"), 3, 1e-9);
  EXPECT_NEAR(figure("step_seconds", racks + " --jitter 0"), 0.1 + 1.5 - 0.04 * 2 / 3, 1e-9);

  write("host.xml", R"(<system version="1"><cpu numaid="0"><pci busid="0000:10:00.0" class="0x060400">
    <pci busid="0000:11:00.0" class="0x030200" link_speed="16 GT/s" link_width="16"/>
    <pci busid="0000:12:00.0" class="0x030200" link_speed="16 GT/s" link_width="8"/></pci></cpu></system>)");
  const json answer = ask("--machine host.xml --gpus 2 --gradient-bytes 100G");
  EXPECT_NEAR(answer.at("busbw"), 12, 0.01);
  EXPECT_THAT(answer.at("warnings").dump(), HasSubstr("lists no NVLink"));
}

TEST_F(PredictCommand, RefusesBadInput) {
  write("new.json", R"({"version": 7})");
  write("racks.conf", "SwitchName=a Nodes=a[1-2]\n");
  const std::string job = "--system dgx-a100 --gpus 32 --gradient-bytes 1G ";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"--gpus 8 --gradient-bytes 1G", "--machine or --system"},
      {"--system dgx-a100 --gradient-bytes 1G", "give --gpus"},
      {"--system dgx-a100 --gpus 8", "give --gradient-bytes"},
      {job + "--system dgx", "dgx-h100"},
      {job + "--system cpu", "give --network"},
      {job + "--gpus 0", "--gpus takes"},
      {job + "--gpus 8,,16", "--gpus takes"},
      {job + "--gpus 4,096", "such as 4096"},
      {job + "--gpus 8,64 --algorithm tree", "on 8 GPUs, this job cannot use tree"},
      {job + "--html curve.html", "need --step-seconds"},
      {job + "--step-seconds 1 --gpus 8 --fabric racks.conf --html racks.conf", "would overwrite --fabric"},
      {job + "--gpus 2000000000", "1 to 1048576 GPUs"},
      {job + "--gpus-per-host 9", "room for 8"},
      {job + "--network 400", "such as 400Gbit"},
      {job + "--gradient-bytes nan", "--gradient-bytes takes"},
      {job + "--step-seconds 0", "--step-seconds takes"},
      {job + "--step-seconds 1 --optimizer-seconds 1", "must be less"},
      {job + "--step-seconds 1 --batch 8 --scaling strong", "cannot be divided"},
      {job + "--target 0.8", "need --step-seconds"},
      {job + "--uplink 1G", "need --fabric or --hosts-per-leaf"},
      {job + "--fabric racks.conf", "needs 4 hosts, and the fabric has 2"},
      {job + "--fabric racks.conf --hosts a1,c7", "no host 'c7'"},
      {job + "--report absent.json", "absent.json"},
      {job + "--report new.json", "version '7'"}};
  for (const auto& [options, message] : cases) EXPECT_THAT(run(options + " 2>&1", 2), HasSubstr(message));
}

}  // namespace
}  // namespace ringside

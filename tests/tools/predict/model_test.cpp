#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>

#include <ringside/error.hpp>

#include "platform/base/units.hpp"
#include "tests/tools/predict/reports.hpp"
#include "tools/predict/all_reduce_model.hpp"
#include "tools/predict/measured_run.hpp"
#include "tools/predict/systems.hpp"

namespace ringside {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

predict::Cluster preset(const std::string& name, int gpus) {
  return predict::plan_cluster(predict::system_named(name), gpus);
}

/// Where an all-reduce takes just its bytes' time on the wire.
predict::Cluster ideal_cpus(int ranks, double rate) {
  predict::Cluster cluster = preset("cpu", ranks);
  cluster.network = {.rate = rate, .latency = 0, .payload_share = 1};
  return cluster;
}

double log_uniform(std::mt19937& random, double least, double most) {
  return least * std::pow(most / least, std::uniform_real_distribution<>()(random));
}

TEST(PredictorSystems, HaveTheRingsThatNcclFinds) {
  const auto gigabytes = [](double rate) { return std::lround(rate / 1e9); };
  EXPECT_EQ(gigabytes(preset("dgx-1v", 8).host.inside), 120);
  EXPECT_EQ(gigabytes(preset("dgx-1v", 4).host.inside), 80);
  EXPECT_EQ(gigabytes(preset("dgx-1v", 16).host.across), 48);
  EXPECT_EQ(gigabytes(preset("dgx-2", 16).host.inside), 120);
  EXPECT_EQ(gigabytes(preset("pcie-v100", 8).host.inside), 10);
  EXPECT_EQ(gigabytes(preset("dgx-a100", 8).host.inside), 240);
  EXPECT_EQ(gigabytes(preset("dgx-h100", 16).host.across), 384);
  EXPECT_EQ(gigabytes(preset("dgx-h100", 16).rate()), 400);
  EXPECT_THROW(predict::system_named("dgx"), InputError);
}

TEST(PredictorSystems, ADegradedLinkSlowsTheAllReduce) {
  topology::Machine machine = predict::system_named("dgx-a100");
  machine.gpu_links[3].count = 6;
  const predict::AllReduceModel degraded(predict::plan_cluster(machine, 8));
  EXPECT_NEAR(degraded.seconds(1e11) / predict::AllReduceModel(preset("dgx-a100", 8)).seconds(1e11), 2, 0.01);
  EXPECT_THAT(degraded.fastest(1e11)->bottleneck, HasSubstr("GPU3"));
}

TEST(PredictorSystems, UnevenHostsRunThePoorestOnesRings) {
  const predict::Cluster cluster = preset("dgx-h100", 9);
  EXPECT_EQ(cluster.hosts, 2);
  EXPECT_EQ(cluster.host.cards, 4);
}

TEST(PredictorSystems, AHostWithoutCardsNeedsANetworkRate) {
  topology::Machine machine = predict::system_named("dgx-a100");
  machine.nics.clear();
  predict::Cluster cluster = predict::plan_cluster(machine, 64);
  EXPECT_THROW(predict::AllReduceModel{cluster}, InputError);
  cluster.network.rate = 100e9;
  EXPECT_NEAR(predict::AllReduceModel(cluster).seconds(1e11), 2 * 63.0 / 64 / 0.95, 0.01);
}

TEST(PredictorTrees, SpanTheHostsWithAtMostFourEdgesAtEach) {
  for (int hosts = 2; hosts < 200; ++hosts) {
    const auto edges = predict::double_tree(hosts);
    ASSERT_EQ(std::ssize(edges), 2 * (hosts - 1));
    for (std::size_t tree = 0; tree < 2; ++tree) {
      std::vector<int> parents(hosts, -1);
      for (std::size_t edge = tree; edge < edges.size(); edge += 2) parents.at(edges[edge].first) = edges[edge].second;
      ASSERT_EQ(std::count(parents.begin(), parents.end(), -1), 1);
      for (int host = 0; host < hosts; ++host) {
        int depth = 0;
        for (int at = host; parents.at(at) >= 0 && depth < hosts; at = parents[at]) ++depth;
        ASSERT_LE(depth, std::ceil(std::log2(hosts))) << hosts;
      }
    }
    EXPECT_EQ(preset("cpu", hosts).tree_edges, std::min(hosts, 4)) << hosts;
  }
}

TEST(PredictorLinks, EdgesOfARingShareAnUplink) {
  const topology::Hierarchy racks{.groups = {{.hosts = {0, 1, 2, 3}}, {.hosts = {4, 5, 6, 7}}}};
  predict::Cluster cluster = ideal_cpus(8, 4e6);
  cluster.network.leaf_uplink = 1e6;
  const auto seconds = [&](const std::vector<int>& ring) {
    cluster.network.uplinks = predict::uplinks_of(racks, 8, ring);
    return predict::AllReduceModel(cluster).seconds(8e6);
  };
  EXPECT_DOUBLE_EQ(seconds({0, 1, 2, 3, 4, 5, 6, 7}), 14);
  EXPECT_DOUBLE_EQ(seconds({0, 1, 4, 5, 2, 3, 6, 7}), 28);
  EXPECT_DOUBLE_EQ(seconds({0, 4, 1, 5, 2, 6, 3, 7}), 56);
  cluster.network.leaf_uplink.reset();
  EXPECT_DOUBLE_EQ(seconds({0, 4, 1, 5, 2, 6, 3, 7}), 3.5);
  cluster.network.oversubscription = 2;
  EXPECT_DOUBLE_EQ(seconds({0, 4, 1, 5, 2, 6, 3, 7}), 7);
  EXPECT_DOUBLE_EQ(seconds({0, 1, 2, 3, 4, 5, 6, 7}), 3.5);
}

TEST(PredictorLinks, CountsEachLevelAndTheTrees) {
  // The trees of four hosts have the edges 1-2, 2-0, 3-2 and 2-1, 1-3, 0-1.
  EXPECT_THAT(predict::uplinks_of_leaves(4, 2),
              ElementsAre(predict::Uplink{.hosts = 2, .ring_edges = 1, .tree_edges = 4}));
  EXPECT_THAT(predict::uplinks_of_leaves(4, 4), ElementsAre());
  const topology::Hierarchy pods{.groups = {{.hosts = {0, 1}},
                                            {.hosts = {2, 3}},
                                            {.hosts = {4, 5}},
                                            {.hosts = {6, 7}},
                                            {.level = 1, .children = {0, 1}},
                                            {.level = 1, .children = {2, 3}}}};
  const predict::Uplink top = predict::uplinks_of(pods, 8, {0, 1, 4, 5, 2, 3, 6, 7}).back();
  EXPECT_THAT((std::vector{top.level, top.hosts, top.ring_edges}), ElementsAre(1, 4, 2));
}

TEST(PredictorAllReduce, ChoosesAlgorithmsAsNcclDoes) {
  const auto chosen = [](const char* system, int gpus, double bytes) {
    return predict::AllReduceModel(preset(system, gpus)).fastest(bytes)->name;
  };
  EXPECT_EQ(chosen("dgx-a100", 8, 1e9), "ring");
  EXPECT_EQ(chosen("dgx-h100", 4, 1e9), "ring");
  EXPECT_EQ(chosen("dgx-h100", 8, 1e9), "nvls");
  EXPECT_EQ(chosen("dgx-a100", 1024, 1e6), "tree");
  EXPECT_EQ(chosen("dgx-a100", 1024, 1e10), "ring");
  EXPECT_THROW(predict::AllReduceModel(preset("dgx-a100", 8), "nvls"), InputError);
}

TEST(PredictorStep, HidesBucketsBehindBackward) {
  // Two ranks send each byte once, so these take 1, 1 and 2 s. They are ready 3, 2 and 0 s before backward ends.
  const predict::Workload work{
      .bucket_bytes = {1e6, 1e6, 2e6}, .batch_seconds = 6, .backward_seconds = 4, .fixed_seconds = 2, .jitter = 0};
  EXPECT_DOUBLE_EQ(predict::predict_step(ideal_cpus(2, 1e6), work).seconds, 10);
  EXPECT_DOUBLE_EQ(predict::predict_step(ideal_cpus(2, 1e6), work).efficiency, 0.8);
  EXPECT_DOUBLE_EQ(predict::predict_step(ideal_cpus(2, 1e6), work, {.overlap = false}).seconds, 12);
  EXPECT_DOUBLE_EQ(predict::predict_step(ideal_cpus(2, 1e5), work).seconds, 8 + 40 - 3);
  EXPECT_DOUBLE_EQ(predict::predict_step(ideal_cpus(2, 1e6), work, {.strong = true}).seconds, 5 + 4 - 1.5);
  EXPECT_DOUBLE_EQ(predict::predict_step(ideal_cpus(2, 1e6), work, {.strong = true}).efficiency, 8 / 7.5 / 2);
}

TEST(PredictorStep, WaitsForTheSlowestOfManyRanks) {
  std::mt19937 random(1);
  std::normal_distribution<> delay(0, 0.05);
  for (const int ranks : {2, 16, 256}) {
    double mean = 0;
    for (int step = 0; step < 2000; ++step) {
      double slowest = -1;
      for (int rank = 0; rank < ranks; ++rank) slowest = std::max(slowest, delay(random));
      mean += slowest / 2000;
    }
    const predict::Workload work{.bucket_bytes = {1}, .batch_seconds = 1, .jitter = 0.05};
    EXPECT_NEAR(predict::predict_step(ideal_cpus(ranks, 1e9), work).straggler, mean, 0.003) << ranks;
  }
}

TEST(PredictorStep, BucketsDoubleAsTheTrainersDo) {
  constexpr double kMib = 1 << 20U;
  EXPECT_THAT(predict::split_into_buckets(14 * kMib, 5 * kMib),
              ElementsAre(kMib, 2 * kMib, 4 * kMib, 5 * kMib, 2 * kMib));
  EXPECT_THAT(predict::split_into_buckets(5, 2), ElementsAre(2, 2, 1));
  EXPECT_THROW(predict::split_into_buckets(1e12, 1), InputError);
}

TEST(PredictorProperties, HoldForRandomJobs) {
  std::mt19937 random(9);
  const std::vector<std::string> names = predict::system_names();
  int networks_found = 0;
  for (int round = 0; round < 64; ++round) {
    const std::string& name = names[round % names.size()];
    predict::Cluster cluster = preset(name, static_cast<int>(log_uniform(random, 2, 16385)));
    cluster.network = {.rate = log_uniform(random, 1e8, 1e12),
                       .oversubscription = log_uniform(random, 1, 16),
                       .uplinks = predict::uplinks_of_leaves(cluster.hosts, 8)};
    const double bytes = log_uniform(random, 1e3, 1e10);
    const double seconds = log_uniform(random, 1e-3, 10);
    const predict::Workload work{.bucket_bytes = predict::split_into_buckets(bytes, log_uniform(random, 1e6, 1e9)),
                                 .batch_seconds = seconds,
                                 .backward_seconds = seconds * predict::Workload::kBackwardShare};
    SCOPED_TRACE(testing::Message() << "round " << round << ": " << name << " x " << cluster.gpus);
    const auto efficiency_at = [&](double rate, double batch) {
      predict::Cluster changed = cluster;
      changed.network.rate = rate;
      return predict::predict_step(changed, work.with_batch_times(batch)).efficiency;
    };

    const predict::AllReduceModel model(cluster);
    EXPECT_GT(model.seconds(bytes * 1.1), model.seconds(bytes));
    if (cluster.hosts > 1) {
      EXPECT_GT(model.seconds(bytes), bytes / cluster.rate());
    }
    const predict::StepPrediction step = predict::predict_step(cluster, work);
    EXPECT_GT(step.efficiency, 0);
    EXPECT_LT(step.efficiency, 1);
    EXPECT_GE(step.seconds, step.communication);
    EXPECT_GE(step.efficiency + 1e-12, predict::predict_step(cluster, work, {.overlap = false}).efficiency);
    EXPECT_GE(efficiency_at(cluster.rate() * 1.3, 1) + 1e-12, step.efficiency);
    EXPECT_GT(efficiency_at(cluster.rate(), 1.3), step.efficiency);

    // The reverse questions' answers are enough, and 1% less is not.
    const double target = std::uniform_real_distribution<>(0.5, 0.95)(random);
    const double batch = predict::batch_to_reach(target, cluster, work).value_or(0);
    EXPECT_GE(efficiency_at(cluster.rate(), batch), target);
    EXPECT_TRUE(batch == 1e-3 || efficiency_at(cluster.rate(), batch / 1.011) < target);
    if (const auto rate = predict::rate_to_reach(target, cluster, work)) {
      ++networks_found;
      EXPECT_GE(efficiency_at(*rate, 1), target);
      EXPECT_TRUE(*rate == 125 || efficiency_at(*rate / 1.011, 1) < target);
    } else if (cluster.hosts > 1) {
      EXPECT_LT(efficiency_at(1e14, 1), target);
    }
  }
  EXPECT_GT(networks_found, 10);
}

TEST(PredictorQuantities, ReadTheUsualSpellings) {
  for (const char* text : {"33554432", "3.3554432e7", "32M", "32m", "32MiB", "32 Mi", "32768K", "33.554432MB"})
    EXPECT_EQ(base::parse_bytes(text), 33554432) << text;
  for (const char* text : {"400Gbit", "400gbit/s", "400Gbps", "400Gb/s", "400G", "4e11", "0.4Tbit", "50GB/s", "50GBps"})
    EXPECT_EQ(base::parse_rate(text), 50e9) << text;
  for (const char* text : {"0.25", "0.25s", "250ms", "2.5e5us"}) EXPECT_EQ(base::parse_seconds(text), 0.25) << text;
  EXPECT_EQ(base::parse_share("81%"), 0.81);
  for (const char* text : {"", "G", "-1", "nan", "inf", "1e999", "1x", "1GG", "0x10", "1,5", "1e308T"}) {
    for (const auto parse :
         {base::parse_number, base::parse_share, base::parse_seconds, base::parse_bytes, base::parse_rate})
      EXPECT_EQ(parse(text), std::nullopt) << text;
  }
}

TEST(PredictorQuantities, ReadWhatTheyWrite) {
  std::mt19937 random(2);
  for (int round = 0; round < 1000; ++round) {
    const double value = log_uniform(random, 1e3, 1e15);
    EXPECT_NEAR(base::parse_bytes(base::bytes_text(value)).value_or(0) / value, 1, 0.005) << value;
    EXPECT_NEAR(base::parse_rate(base::rate_text(value)).value_or(0) / value, 1, 0.005) << value;
    EXPECT_NEAR(base::parse_seconds(base::seconds_text(value / 1e10)).value_or(0) / value * 1e10, 1, 0.005) << value;
  }
}

std::string changed(const std::string& from, const std::string& to, std::string text = kReport) {
  return text.replace(text.find(from), from.size(), to);
}

std::string refusal_of(const std::string& text) {
  try {
    predict::read_measured_run({"run.json", text});
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

TEST(PredictorReport, GivesAWorkload) {
  const predict::MeasuredRun run = predict::read_measured_run({"run.json", kReport});
  EXPECT_THAT(run.workload.bucket_bytes, ElementsAre(1e6, 2e6));
  EXPECT_NEAR(run.workload.batch_seconds, 0.07, 1e-12);
  EXPECT_NEAR(run.workload.backward_seconds, 0.04, 1e-12);
  EXPECT_NEAR(run.workload.fixed_seconds, 0.03, 1e-12);
  EXPECT_NEAR(run.workload.jitter.value_or(0), 0.1, 1e-9);
  EXPECT_EQ(run.batch, 64);
  EXPECT_THAT(run.warnings, ElementsAre());
  EXPECT_EQ(predict::read_measured_run({"short.json", changed("1000,", "20,")}).workload.jitter, std::nullopt);
}

TEST(PredictorReport, TakesAShareThatItDoesNotKnowAsFixedWork) {
  const std::string text = changed("0.25,", R"(0.05, "saving": 0.2, "unmeasured": null,)");
  EXPECT_NEAR(predict::read_measured_run({"run.json", text}).workload.fixed_seconds, 0.03, 1e-12);
}

TEST(PredictorReport, OfSeveralRanksLosesItsWaits) {
  const std::string text =
      changed("[{", "[{}, {", changed("0.25", "0.05", changed("\"all_reduce\": 0.0", "\"all_reduce\": 0.2")));
  const predict::MeasuredRun run = predict::read_measured_run({"run.json", text});
  EXPECT_NEAR(run.workload.seconds(), 0.08, 1e-12);
  EXPECT_EQ(run.batch, 32);
  EXPECT_THAT(run.warnings, ElementsAre(HasSubstr("of 2 ranks")));
}

TEST(PredictorReport, RefusalsSayWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "not a JSON object"},
      {"Trained 3 steps", "not a JSON object"},
      {"{}", "no 'version'"},
      {R"({"version": 1, "runs": []})", "not the report of one training run"},
      {changed("1,", "2,"), "has version '2', and this Ringside reads version 1"},
      {changed("\"gradient_bytes\"", "\"bytes\""), "no 'gradient_bytes', so it is damaged or from an older Ringside"},
      {changed("\"p99\"", "\"p\""), "no 'step_seconds.p99'"},
      {changed("0.1,", "null,"), "'median' should be a number from 1e-09 to 1e+09, not null"},
      {changed("0.12326", "0.01"), "'p99' should be a number from 0.1"},
      {changed("1000,", "0,"), "'steps' should be"},
      {changed("2000000]", "-5]"), "not '-5'"},
      {changed("2000000]", "5]"), "'bucket_bytes' add up to 1000005"},
      {changed("[1000000, 2000000]", "[]"), "'bucket_bytes' should be a list"},
      {changed("0.6", "0.1"), "'shares' add up to 0.500"},
      {changed("64,", R"("\u001b[2J",)"), "not '?[2J'"}};
  for (const auto& [text, message] : cases) EXPECT_THAT(refusal_of(text), HasSubstr(message)) << text;
}

TEST(PredictorReport, DamageIsRefusedOrGivesASoundPrediction) {
  const std::string whole = kReport;
  for (std::size_t size = 0; size < whole.size(); ++size)
    EXPECT_THAT(refusal_of(whole.substr(0, size)), HasSubstr("run.json")) << size;
  const predict::Cluster cluster = preset("dgx-a100", 64);
  const std::string_view characters = "0123456789e-.,:[]{}\"";
  std::mt19937 random(3);
  int accepted = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string text = whole;
    const std::size_t place = random() % text.size();
    text[place] = characters[random() % characters.size()];
    if (!refusal_of(text).empty()) continue;
    ++accepted;
    const double efficiency =
        predict::predict_step(cluster, predict::read_measured_run({"run.json", text}).workload).efficiency;
    EXPECT_TRUE(efficiency > 0 && efficiency < 1) << text;
  }
  EXPECT_GT(accepted, 50);
}

}  // namespace
}  // namespace ringside

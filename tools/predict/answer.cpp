#include "tools/predict/answer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <ringside/error.hpp>

#include "platform/base/json.hpp"
#include "platform/base/text.hpp"
#include "platform/base/units.hpp"
#include "tools/predict/all_reduce_model.hpp"

namespace ringside::predict {
namespace {

using nlohmann::json;

void add_cluster(const std::string& name, const Cluster& cluster, Answer& answer) {
  const bool networked = cluster.hosts > 1;
  answer.fields.update({{"system", name},
                        {"gpus", cluster.gpus},
                        {"hosts", cluster.hosts},
                        {"network_bits_per_second", networked ? json(cluster.rate() * 8) : json()},
                        {"latency_seconds", networked ? json(cluster.latency()) : json()}});
  answer.lines.emplace_back(
      "Cluster",
      fmt::format("{} on {} x {}{}", base::counted(cluster.gpus, cluster.unit()), cluster.hosts, base::printable(name),
                  networked ? fmt::format(", with {} for each host and {} for each hop",
                                          base::rate_text(cluster.rate()), base::seconds_text(cluster.latency()))
                            : ""));
}

void add_all_reduce(const Cluster& cluster, const AllReduceModel& model, double bytes, Answer& answer) {
  const AlgorithmModel* best = model.fastest(bytes);
  const double seconds = model.seconds(bytes);
  const Range range{seconds / all_reduce_error(bytes), seconds * all_reduce_error(bytes)};
  const double bus_rate = best != nullptr ? bytes / seconds * 2 * (cluster.gpus - 1) / cluster.gpus : 0;
  json all = json::array();
  for (const AlgorithmModel& one : model.algorithms()) {
    if (one.takes(bytes))
      all.push_back({{"name", one.name}, {"seconds", one.seconds(bytes)}, {"bottleneck", one.bottleneck}});
  }
  answer.fields.update({{"gradient_bytes", static_cast<std::uint64_t>(bytes)},
                        {"allreduce_seconds", seconds},
                        {"allreduce_seconds_range", {{"low", range.low}, {"high", range.high}}},
                        {"busbw", bus_rate / 1e9},
                        {"algorithm", best != nullptr ? json(best->name) : json()},
                        {"bottleneck", best != nullptr ? json(best->bottleneck) : json()},
                        {"algorithms", all}});
  if (best == nullptr) {
    answer.lines.emplace_back("All-reduce", "none, with one rank");
    return;
  }
  answer.lines.emplace_back("All-reduce", fmt::format("{} ({} to {}) for {} in one piece, by {}: {}/s of bus bandwidth",
                                                      base::seconds_text(seconds), base::seconds_text(range.low),
                                                      base::seconds_text(range.high), base::bytes_text(bytes),
                                                      best->name, base::bytes_text(bus_rate)));
  const bool by_latency = bytes / best->rate < seconds / 2;
  answer.lines.emplace_back("Bottleneck", (by_latency ? "latency, at this size; for a larger one, " : "") +
                                              base::printable(best->bottleneck));
}

/// Answers for a job whose step is known.
class StepAnswer {
 public:
  StepAnswer(const Question& question, const Workload& workload, const Cluster& cluster, Answer& answer)
      : question_(question),
        workload_(workload),
        cluster_(cluster),
        answer_(answer),
        step_(predict_step(cluster, workload, question.step)),
        range_(efficiency_range(cluster, workload, question.step)),
        bucket_(better_bucket(cluster, workload, question.step)) {}

  void add_step() {
    const std::optional<double>& batch = question_.job.batch;
    const double speedup = step_.efficiency * cluster_.gpus;
    const double hidden = step_.communication > 0 ? std::max(0.0, 1 - step_.exposed / step_.communication) : 0;
    const double speed = batch.value_or(0) / workload_.seconds() * speedup;
    answer_.fields.update(
        {{"efficiency", step_.efficiency},
         {"efficiency_range", {{"low", range_.low}, {"high", range_.high}}},
         {"speedup", speedup},
         {"step_seconds", step_.seconds},
         {"samples_per_second", batch ? json(speed) : json()},
         {"step_parts",
          {{"work", step_.work},
           {"all_reduce", step_.exposed},
           {"contention", step_.contention},
           {"straggler", step_.straggler}}},
         {"hidden_share", step_.communication > 0 ? json(hidden) : json()},
         {"buckets", workload_.bucket_bytes.size()},
         {"better_bucket",
          bucket_ ? json{{"bytes", std::llround(bucket_->bytes)}, {"efficiency", bucket_->efficiency}} : json()}});
    line("Step", fmt::format("{}: work {}, exposed all-reduce {}, contention {}, slowest rank {}",
                             base::seconds_text(step_.seconds), base::seconds_text(step_.work),
                             base::seconds_text(step_.exposed), base::seconds_text(step_.contention),
                             base::seconds_text(step_.straggler)));
    if (step_.communication > 0) {
      // The last bucket is never hidden.
      line("Buckets",
           fmt::format("{}, which take {}, {:.0f}% of it hidden behind backward{}", workload_.bucket_bytes.size(),
                       base::seconds_text(step_.communication), std::min(99.0, hidden * 100),
                       question_.target || !bucket_is_worth_naming() ? "" : "; " + bucket_gives()));
    }
    line("Efficiency", fmt::format("{}, or {:.1f} times one {}{}", percent(step_.efficiency), speedup, cluster_.unit(),
                                   batch ? fmt::format(": {:.1f} samples/s", speed) : ""));
    if (cluster_.gpus == 1) return;
    // The largest runs that the model was compared with.
    const int compared = cluster_.host.generation == 0 ? 4 : 512;
    line("Range",
         fmt::format("{} to {} by the model's known error, for even work whose input keeps up{}", percent(range_.low),
                     percent(range_.high),
                     cluster_.gpus > compared ? "; untested beyond " + base::counted(compared, cluster_.unit()) : ""));
  }

  /// Each lever is tried alone, with all else as it is.
  void add_target(double target) {
    const bool is_met = step_.efficiency >= target;
    answer_.fields["target"] = {{"efficiency", target}, {"met", is_met}};
    const char* doubt = is_met ? ", though not at the low end of the range" : ", though it lies within the range";
    line("Target", fmt::format("{:.6g}% is {}{}", target * 100, is_met ? "met" : "not met",
                               range_.low < target && target <= range_.high ? doubt : ""));
    add_network(target, is_met);
    add_batch(target);
    const std::optional<int> batches = batches_to_reach(target, cluster_, workload_, question_.step);
    answer_.fields["target"]["accumulate"] = batches;
    if (batches == 1) {
      line("  Accumulate", "is not needed");
    } else {
      line("  Accumulate",
           batches ? fmt::format("--accumulate {} reaches it", *batches) : "no number of batches reaches it");
    }
    add_bucket(target, is_met);
  }

 private:
  void line(const char* label, const std::string& text) { answer_.lines.emplace_back(label, text); }

  /// With as many decimals as it takes to show which side of the target it is on.
  [[nodiscard]] std::string percent(double share) const {
    const double target = question_.target.value_or(0);
    for (int decimals = 1;; ++decimals) {
      const double scale = std::pow(10, decimals + 2);
      const double shown = std::round(share * scale) / scale;
      if ((shown >= target - 1e-15) == (share >= target) || decimals == 8)
        return fmt::format("{:.{}f}%", 100 * shown, decimals);
    }
  }

  [[nodiscard]] bool bucket_is_worth_naming() const {
    return bucket_ && bucket_->efficiency >= step_.efficiency + 0.001;
  }

  [[nodiscard]] std::string bucket_gives() const {
    const BucketChoice choice = bucket_.value_or(BucketChoice{});
    const double kib = choice.bytes / 1024;
    return fmt::format("--bucket-bytes {:.0f}{} gives {}", kib < 1024 ? kib : kib / 1024, kib < 1024 ? 'K' : 'M',
                       percent(choice.efficiency));
  }

  void add_network(double target, bool is_met) {
    std::optional<double> rate = rate_to_reach(target, cluster_, workload_, question_.step);
    // The search rounds up, perhaps past the rate that is already enough.
    if (is_met && cluster_.hosts > 1) rate = std::min(rate.value_or(HUGE_VAL), cluster_.rate());
    answer_.fields["target"]["network_bits_per_second"] = rate ? json(*rate * 8) : json();
    const char* without_rate =
        cluster_.hosts == 1 ? "does not matter on one host" : "no rate reaches it with this batch";
    line("  Network", rate ? fmt::format("{} for each host reaches it", base::rate_text(*rate)) : without_rate);
  }

  void add_batch(double target) {
    std::optional<double> factor = batch_to_reach(target, cluster_, workload_, question_.step);
    const double batch = question_.job.batch.value_or(0);
    // Every GPU needs a sample.
    if (factor && batch > 0 && question_.step.strong) factor = std::max(*factor, cluster_.gpus / batch);
    const auto samples = std::llround(std::ceil(factor.value_or(0) * batch / workload_.batches - 1e-9));
    answer_.fields["target"].update(
        {{"batch_factor", factor}, {"batch", samples > 0 ? json(samples * workload_.batches) : json()}});
    std::string in_samples = fmt::format(", or a batch of {},", samples);
    if (workload_.batches > 1)
      in_samples = fmt::format(", or {} accumulated batches of {},", workload_.batches, samples);
    line("  Batch", factor ? fmt::format("{:g} times this batch{} reaches it", *factor, samples > 0 ? in_samples : "")
                           : "no size reaches it");
  }

  void add_bucket(double target, bool is_met) {
    const bool reaches = bucket_ && bucket_->efficiency >= target;
    answer_.fields["target"]["bucket_bytes"] = reaches ? answer_.fields["better_bucket"]["bytes"] : json();
    const std::string best = bucket_is_worth_naming() ? "; " + bucket_gives() : "";
    if (is_met) return line("  Bucket", "this size reaches it" + best);
    line("  Bucket", reaches ? bucket_gives() + ", which reaches it" : "no size reaches it" + best);
  }

  const Question& question_;
  const Workload& workload_;
  const Cluster& cluster_;
  Answer& answer_;
  StepPrediction step_;
  Range range_;
  std::optional<BucketChoice> bucket_;
};

}  // namespace

Answer answer_for(const Question& question, const Cluster& cluster) {
  const Job& job = question.job;
  if (question.step.strong && job.batch && *job.batch < cluster.gpus)
    throw InputError(fmt::format("a batch of {:g} cannot be divided among {} ranks", *job.batch, cluster.gpus));
  Answer answer;
  answer.fields = {{"version", 1}, {"modelled", true}};
  for (const char* name : {"efficiency", "efficiency_range", "speedup", "step_seconds", "samples_per_second",
                           "step_parts", "hidden_share", "buckets", "better_bucket", "target"})
    answer.fields[name] = nullptr;
  add_cluster(question.system, cluster, answer);
  add_all_reduce(cluster, AllReduceModel(cluster, question.step.algorithm), job.gradient_bytes, answer);
  if (!job.workload) {
    answer.lines.emplace_back("Efficiency", "unknown without --step-seconds or --report");
    return answer;
  }
  StepAnswer step(question, *job.workload, cluster, answer);
  step.add_step();
  if (question.target) step.add_target(*question.target);
  return answer;
}

}  // namespace ringside::predict

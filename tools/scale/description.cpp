#include "tools/scale/description.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "platform/base/text.hpp"
#include "platform/base/units.hpp"
#include "platform/topology/fabric/hostlist.hpp"

namespace ringside::scale {
namespace {

/// The different values that the ranks have, in the order of their first rank. Empty ones are left out.
std::vector<std::string> distinct(const Report& report, const std::function<std::string(const RankReport&)>& value_of) {
  std::vector<std::string> values;
  for (const RankReport& rank : report.ranks) {
    const std::string value = value_of(rank);
    if (!value.empty() && std::ranges::count(values, value) == 0) values.push_back(value);
  }
  return values;
}

std::vector<std::string> names_of(const Report& report, const char* device) {
  return distinct(report, [&](const RankReport& rank) { return rank.device == device ? rank.device_name : ""; });
}

std::string listed(const std::vector<std::string>& names) { return fmt::to_string(fmt::join(names, "; ")); }

std::string size_of_model(const Report& report) {
  const auto parameters = static_cast<double>(report.parameters);
  if (parameters >= 1e9) return fmt::format("{} billion parameters", base::significant(parameters / 1e9));
  if (parameters >= 1e6) return fmt::format("{} million parameters", base::significant(parameters / 1e6));
  if (parameters >= 1e4) return fmt::format("{} thousand parameters", base::significant(parameters / 1e3));
  return parameters > 0 ? base::counted(report.parameters, "parameter") : "";
}

std::string peak_memory_of(const Report& report) {
  std::uint64_t host = 0;
  std::uint64_t device = 0;
  for (const RankReport& rank : report.ranks) {
    host = std::max(host, rank.peak_resident_bytes);
    device = std::max(device, rank.peak_device_bytes.value_or(0));
  }
  if (host == 0) return "";
  return fmt::format("up to {} for a rank{}", base::bytes_text(static_cast<double>(host)),
                     device == 0 ? "" : ", and " + base::bytes_text(static_cast<double>(device)) + " on its GPU");
}

std::string outcome_of(const std::optional<Evaluation>& test) {
  if (!test) return "";
  const std::string accuracy =
      std::isnan(test->accuracy) ? "" : fmt::format("{:.2f}% right, and ", 100 * test->accuracy);
  return fmt::format("{}a loss of {:.4f}, on {}", accuracy, test->loss, base::counted(test->samples, "sample"));
}

std::string best_of(const Report& report) {
  const Evaluation* best = report.best();
  return best == nullptr ? "" : fmt::format("At step {}: {}", best->step, to_text(*best));
}

std::string look_up(const std::map<std::string_view, const char*>& meanings, std::string_view name) {
  return meanings.contains(name) ? meanings.at(name) : "";
}

}  // namespace

std::string devices_of(const Report& report) {
  const std::vector<std::string> gpus = names_of(report, "cuda");
  if (gpus.empty()) return base::counted(report.ranks.size(), "CPU rank");
  // Ranks may share a GPU.
  const auto located =
      distinct(report, [](const RankReport& rank) { return rank.gpu ? rank.host + ' ' + *rank.gpu : ""; });
  const std::size_t count = located.empty() ? report.ranks.size() : located.size();
  return base::counted(count, gpus.size() == 1 ? gpus.front() + " GPU" : "GPU");
}

std::string model_of(const Report& report) {
  return report.model.value_or(report.parameters == 0 ? "a model" : "a model of " + size_of_model(report));
}

Facts hardware_of(const Report& report) {
  const std::vector<std::string> hosts = distinct(report, &RankReport::host);
  const std::vector<std::string> gpus = names_of(report, "cuda");
  const std::string cores =
      report.cores_per_rank > 0 ? ", with " + base::counted(report.cores_per_rank, "core") + " each" : "";
  return {{"Hosts", hosts.empty() ? "" : fmt::format("{} ({})", hosts.size(), topology::brief_hostlist(hosts))},
          {"Processor", listed(distinct(report, [](const RankReport& rank) { return rank.processor.value_or(""); }))},
          {"GPUs", gpus.empty() ? "none were used" : devices_of(report) + (gpus.size() > 1 ? ": " + listed(gpus) : "")},
          {"CPU kernels", listed(names_of(report, "cpu"))},
          {"Ranks", fmt::format("{} training {}{}", report.ranks.size(),
                                report.ranks.size() == 1 ? "process" : "processes", cores)},
          {"Connected by", report.ranks.size() > 1 ? report.transport : ""},
          {"Memory used", peak_memory_of(report)}};
}

Facts workload_of(const Report& report) {
  const std::string size = size_of_model(report);
  const std::string length =
      fmt::format("{} and {} in {}{}{}", base::counted(report.steps - report.first_step, "step"),
                  std::isnan(report.samples_per_second) ? "uncounted samples" : base::counted(report.samples, "sample"),
                  base::seconds_text(report.seconds),
                  report.first_step == 0 ? "" : fmt::format(", after resuming at step {}", report.first_step),
                  report.interrupted ? ", until a signal stopped it" : "");
  std::vector<std::string> paths;
  if (report.fused) paths.emplace_back("fused layers");
  if (report.replayed_steps != 0)
    paths.push_back(base::counted(report.replayed_steps, "step") + " replayed as CUDA graphs");
  if (report.tf32 == true) paths.emplace_back("TF32");
  const auto bytes = static_cast<double>(report.gradient_bytes());
  return {{"Model", report.model ? *report.model + (size.empty() ? "" : ", with " + size) : size},
          {"Batch",
           report.global_batch == 0 ? "" : base::counted(report.global_batch, "sample") + " a step, over all ranks"},
          {"Length", length},
          {"Gradients", bytes == 0 ? ""
                                   : fmt::format("{} a step, in {}", base::bytes_text(bytes),
                                                 base::counted(report.bucket_bytes.size(), "bucket"))},
          {"Fast paths", listed(paths)},
          {"Last loss", report.loss ? fmt::format("{:.4f}", *report.loss) : ""},
          {"Test set", outcome_of(report.evaluation)},
          {"Best validation", best_of(report)}};
}

std::string meaning_of_part(std::string_view part) {
  return look_up({{"compute", "the model's forward and backward passes"},
                  {"optimizer", "updating the weights"},
                  {"input", "waiting for data to be read and decoded"},
                  {"copy", "waiting for data to reach the device"},
                  {"all_reduce", "waiting for gradients to be summed over the ranks"},
                  {"straggler", "waiting for a slower rank"},
                  {"other", "everything else between steps"}},
                 part);
}

std::string meaning_of_verdict(std::string_view verdict) {
  return look_up({{"compute", "The model's own arithmetic sets the pace"},
                  {"input", "Loading the data sets the pace"},
                  {"copy", "Copying the data to the device sets the pace"},
                  {"communication", "Exchanging gradients between the ranks sets the pace"},
                  {"straggler", "The slowest rank sets the pace, and the others wait for it"},
                  {"contention", "The ranks are held up by having to wait for hardware that is shared or throttled"},
                  {"other", "Work other than the model's arithmetic sets the pace"}},
                 verdict);
}

}  // namespace ringside::scale

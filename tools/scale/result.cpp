#include "tools/scale/result.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "platform/base/json.hpp"
#include "platform/base/text.hpp"
#include "platform/topology/machine/cpu_set.hpp"

namespace ringside::scale {
namespace {

using nlohmann::json;

bool shares_cores(const json& report) {
  std::map<std::string, topology::CpuSet> taken;
  return std::any_of(report.at("ranks").begin(), report.at("ranks").end(), [&](const json& rank) {
    const topology::CpuSet own =
        topology::CpuSet::parse_list(rank.at("cpus").get<std::string>()).value_or(topology::CpuSet{});
    topology::CpuSet& on_host = taken[rank.at("host")];
    const bool overlaps = on_host.intersects(own);
    on_host |= own;
    return overlaps;
  });
}

/// The report with the median speed. It gets the first report's evaluation, since only that run evaluates.
json typical_of(const std::vector<json>& reports) {
  const double median = speeds_of(reports).median;
  json report = *std::ranges::find_if(reports, [&](const json& one) { return speed_of(one) == median; });
  for (const char* field : {"accuracy", "evaluation_loss", "evaluated", "metrics", "evaluations", "best_step"}) {
    if (reports.front().contains(field)) report[field] = reports.front()[field];
  }
  return report;
}

}  // namespace

std::vector<std::string> parts_of(const json& runs) {
  std::vector<std::string> parts(kStepParts.begin(), kStepParts.end());
  for (const json& run : runs) {
    for (const auto& share : run.at("report").at("shares").items()) {
      if (share.value().is_number() && share.value() > 0 && std::ranges::count(parts, share.key()) == 0)
        parts.push_back(share.key());
    }
  }
  return parts;
}

double figure_of(const json& parts, const std::string& part) {
  const json figure = parts.value(part, json(0));
  return figure.is_null() ? NAN : figure.get<double>();
}

std::string part_name(std::string part) {
  std::ranges::replace(part, '_', part == "all_reduce" ? '-' : ' ');
  return part;
}

double speed_of(const json& report) {
  const json steady = report.value("steady_samples_per_second", json());
  const json speed = steady.is_number() ? steady : report.at("samples_per_second");
  return speed.is_null() ? NAN : speed.get<double>();
}

Speeds speeds_of(const std::vector<json>& reports) {
  std::vector<double> speeds(reports.size());
  std::ranges::transform(reports, speeds.begin(), speed_of);
  std::ranges::sort(speeds);
  return {speeds.front(), speeds[(speeds.size() - 1) / 2], speeds.back()};
}

json summarise_runs(const std::vector<std::vector<json>>& reports) {
  json result{{"version", kScalingVersion}, {"scaling", "weak"}, {"runs", json::array()}, {"warnings", json::array()}};
  const json base = reports.empty() ? json() : typical_of(reports.front());
  for (const std::vector<json>& repeats : reports) {
    const json report = typical_of(repeats);
    const Speeds speeds = speeds_of(repeats);
    const std::size_t ranks = report.at("ranks").size();
    const double speedup = speeds.median / speed_of(base);
    const double efficiency = speedup * static_cast<double>(base.at("ranks").size()) / static_cast<double>(ranks);
    // A rank's time for a sample has grown by 1 / efficiency. These are each part's share of that growth.
    json lost;
    for (const auto& share : report.at("shares").items()) {
      const std::string& part = share.key();
      lost[part] = 100 * (figure_of(report.at("shares"), part) - efficiency * figure_of(base.at("shares"), part));
    }
    result["runs"].push_back({{"ranks", ranks},
                              {"global_batch", report.at("global_batch")},
                              {"samples_per_second", speeds.median},
                              {"slowest", speeds.slowest},
                              {"fastest", speeds.fastest},
                              {"spread", speeds.spread()},
                              {"speedup", speedup},
                              {"efficiency", efficiency},
                              {"points_lost", lost},
                              {"verdict", report.at("verdict")},
                              {"report", report}});
    if (ranks > base.at("ranks").size() && report.at("global_batch") == base.at("global_batch"))
      result["scaling"] = "strong";
    if (shares_cores(report))
      result["warnings"].push_back(
          fmt::format("the {} ranks share cores, so their efficiency says little about a larger machine", ranks));
  }
  return result;
}

bool compare_scaling(json& result, const json& saved, double tolerance) {
  json& rows = result["comparison"] = json::array();
  bool sound = true;
  for (const json& run : result.at("runs")) {
    const auto before = std::find_if(saved.at("runs").begin(), saved.at("runs").end(),
                                     [&](const json& one) { return one.at("ranks") == run.at("ranks"); });
    if (before == saved.at("runs").end()) {
      result["warnings"].push_back(
          fmt::format("the saved result has no run on {}", base::counted(run.at("ranks"), "rank")));
      continue;
    }
    const bool same_work =
        before->at("global_batch") == run.at("global_batch") &&
        before->at("report").value("parameters", json()) == run.at("report").value("parameters", json());
    const double ratio = speed_of(run) / speed_of(*before);
    std::string outcome = ratio < 1 - tolerance ? "regression" : "ok";
    if (!same_work) outcome = "another model or batch";
    rows.push_back({{"ranks", run.at("ranks")},
                    {"saved", speed_of(*before)},
                    {"samples_per_second", speed_of(run)},
                    {"ratio", ratio},
                    {"outcome", outcome}});
    sound = sound && outcome == "ok";
  }
  return sound && !rows.empty();
}

}  // namespace ringside::scale

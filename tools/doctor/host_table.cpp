#include "tools/doctor/host_table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "platform/base/json.hpp"
#include "platform/base/table.hpp"
#include "platform/base/text.hpp"
#include "platform/base/units.hpp"
#include "platform/topology/fabric/hostlist.hpp"

namespace ringside::doctor {
namespace {

std::string verdict_of(const HostResult& host) {
  const auto problems = std::ranges::count_if(host.findings, is_problem);
  if (problems == 0) return "ok";
  return fmt::format("drain: {}{}", base::excerpt(host.findings.front().message, 90),
                     problems > 1 ? fmt::format(" (and {} more)", problems - 1) : "");
}

std::string table_of(const std::vector<HostResult>& hosts) {
  base::Table table({"host", "GPUs", "NVLinks", "RDMA ports", "slowest copy", "best link", "verdict"});
  for (const HostResult& host : hosts) {
    const auto slowest = std::ranges::min_element(host.copies, {}, [](const auto& copy) { return copy.second; });
    const std::optional<double> link = host.best_link();
    table.add({host.name, std::to_string(host.gpus.size()), std::to_string(host.nvlinks), std::to_string(host.ports),
               slowest != host.copies.end() ? base::with_prefix(slowest->second, "B/s") : "-",
               link ? base::rate_text(*link) : "-", verdict_of(host)});
  }
  return table.to_string();
}

}  // namespace

std::vector<std::string> hosts_to_drain(const std::vector<HostResult>& hosts) {
  std::vector<std::string> names;
  for (const HostResult& host : hosts) {
    if (host.is_bad()) names.push_back(host.name);
  }
  return names;
}

std::string hosts_text(const std::vector<HostResult>& hosts) {
  std::map<std::string, std::vector<std::string>> having;
  Findings distinct;
  for (const HostResult& host : hosts) {
    for (const Finding& finding : host.findings) {
      std::vector<std::string>& names = having[finding_text(finding)];
      if (names.empty()) distinct.push_back(finding);
      names.push_back(host.name);
    }
  }
  std::ranges::stable_sort(distinct, {}, &Finding::severity);
  std::string text = table_of(hosts);
  std::string last;
  for (const Finding& finding : distinct) {
    const std::string names = base::printable(topology::compress_hostlist(having[finding_text(finding)]));
    if (names != last) text += fmt::format("\nOn {}:\n", names);
    text += finding_text(finding);
    last = names;
  }
  if (hosts.size() == 1)
    text += "\nOnly one host was checked, so no speeds were compared: to check more, start a rank on each.\n";
  return hosts_to_drain(hosts).empty() ? text + "\nNo problems found.\n" : text;
}

std::string hosts_json(const std::vector<HostResult>& hosts) {
  using nlohmann::json;
  json document{
      {"version", 1}, {"findings", json::array()}, {"hosts", json::array()}, {"drain", hosts_to_drain(hosts)}};
  for (const HostResult& host : hosts) {
    json row{{"name", host.name},       {"ok", !host.is_bad()},     {"gpus", host.gpus.size()},
             {"nvlinks", host.nvlinks}, {"rdma_ports", host.ports}, {"copies", json::array()},
             {"links", json::array()}};
    for (const auto& [gpu, rate] : host.copies)
      row["copies"].push_back(
          {{"gpu", gpu == HostResult::kNoGpu ? json() : json(host.gpus.at(gpu))}, {"bytes_per_second", rate}});
    for (const auto& [other, rate] : host.links)
      row["links"].push_back({{"host", hosts[other].name}, {"bytes_per_second", rate}});
    document["hosts"].push_back(row);
    for (const Finding& finding : host.findings) document["findings"].emplace_back(finding)["host"] = host.name;
  }
  return base::json_text(document);
}

}  // namespace ringside::doctor

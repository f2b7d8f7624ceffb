#include <fmt/core.h>

#include <ringside/context.hpp>

#include "cli/commands.hpp"
#include "cli/context_options.hpp"
#include "platform/base/json.hpp"
#include "platform/base/table.hpp"
#include "platform/device/backend.hpp"
#include "runtime/session/rank.hpp"
#include "tools/bench/copy_bench.hpp"

namespace ringside::cli {
namespace {

using nlohmann::json;

struct CopyOptions : bench::CopyBenchOptions {
  ContextOptions context;
  bool as_json = false;
};

/// One row for each NUMA node that has memory.
json measure_copies(Context& context, const bench::CopyBenchOptions& options, std::vector<std::string>& warnings) {
  detail::Rank& rank = detail::Rank::of(context);
  json rows = json::array();
  for (const topology::NumaNode& node : rank.site.machine.nodes) {
    if (!node.usable_memory) continue;
    const bench::CopyRates rates = bench::measure_copies(context.device(), node.id, options);
    warnings.insert(warnings.end(), rates.memory.warnings.begin(), rates.memory.warnings.end());
    rows.push_back({{"rank", context.rank()},
                    {"device", context.device().is_cuda() ? "cuda" : "cpu"},
                    {"device_name", device::backend_of(context.device())->name()},
                    {"gpu", rank.site.gpu_address()},
                    {"numa_node", node.id},
                    {"local", node.id == rank.site.placement.numa_node},
                    {"local_page_fraction", rates.memory.local_page_fraction},
                    {"pageable_bytes_per_second", rates.pageable},
                    {"pinned_bytes_per_second", rates.pinned},
                    {"staged_bytes_per_second", rates.staged},
                    {"hidden", rates.hidden}});
  }
  return rows;
}

std::string table_of(const json& rows) {
  base::Table table({"rank", "device", "node", "pageable GB/s", "pinned GB/s", "staged GB/s", "hidden"});
  for (const json& row : rows) {
    const auto rate = [&](const char* name) { return fmt::format("{:.2f}", row.at(name).get<double>() / 1e9); };
    table.add({row.at("rank").dump(), row.at(row.at("device") == "cuda" ? "gpu" : "device"),
               row.at("numa_node").dump() + (row.at("local") ? " (local)" : ""), rate("pageable_bytes_per_second"),
               rate("pinned_bytes_per_second"), rate("staged_bytes_per_second"),
               fmt::format("{:.1f}%", row.at("hidden").get<double>() * 100)});
  }
  return table.to_string();
}

int bench_copy(CopyOptions& options) {
  const auto measure = [&](Context& context) {
    json rows = json::array();
    std::vector<std::string> warnings;
    for (int turn = 0; turn < context.world_size(); ++turn) {
      const json own = turn == context.rank() ? measure_copies(context, options, warnings) : json();
      const json theirs = detail::Rank::of(context).control.exchange("measuring copies", own)[turn];
      rows.insert(rows.end(), theirs.begin(), theirs.end());
    }
    detail::Rank::of(context).warnings.share(warnings);
    if (context.rank() != 0) return;
    fmt::print("{}", options.as_json ? base::json_text({{"version", 1}, {"bytes", options.bytes}, {"copies", rows}})
                                     : table_of(rows));
  };
  return run(0, nullptr, measure, options.context);
}

}  // namespace

void add_bench_copy(CLI::App& bench) {
  CLI::App& app =
      add_command(bench, "copy",
                  "Time copies from each NUMA node to the device: pageable, pinned, and staged by the loader\n"
                  "Under mpirun, the ranks take turns, each with its own GPU.",
                  "ringside bench copy --size 16M");
  CopyOptions& options = on_run(app, bench_copy);
  add_quantity(app, "--size", kBufferSize, options.bytes, "Bytes in one copy");
  add_integer(app, "--copies", 1, options.copies, "Timed copies in each round");
  add_device_option(app, options.context);
  app.add_flag("--json", options.as_json, "Print the result as JSON");
}

}  // namespace ringside::cli

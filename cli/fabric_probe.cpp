#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include <ringside/context.hpp>

#include "cli/acceptance_options.hpp"
#include "cli/commands.hpp"
#include "cli/status_line.hpp"
#include "platform/base/output_file.hpp"
#include "platform/topology/fabric/fabric_file.hpp"
#include "platform/topology/fabric/inference.hpp"
#include "runtime/session/rank.hpp"
#include "tools/bench/link_probe.hpp"

namespace ringside::cli {
namespace {

struct FabricProbeOptions {
  std::string out;
  double seconds = 0.5;
  bool as_json = false;
};

int probe_fabric(FabricProbeOptions& options) {
  const auto measure = [&](Context& context) {
    if (context.rank() == 0) base::check_outputs({{"--out", options.out}});
    const bench::LinkRates rates = [&] {
      StatusLine line(context.rank() == 0);
      return bench::probe_links(detail::Rank::of(context).control, base::Seconds(options.seconds),
                                [&](int done, int rounds) { line.show_share(done, rounds); });
    }();
    if (context.rank() != 0) return;
    const topology::Fabric fabric = topology::infer_fabric(rates.hosts, rates.bandwidth);
    std::vector<double> pairs;
    for (std::size_t host = 0; const auto& row : rates.bandwidth)
      pairs.insert(pairs.end(), row.begin(), row.begin() + static_cast<std::ptrdiff_t>(host++));
    const auto [slowest, fastest] = std::minmax_element(pairs.begin(), pairs.end());
    base::print_progress(fmt::format("Pairs of hosts reached {:.0f} to {:.0f} Mbit/s\n{}", *slowest * 8e-6,
                                     *fastest * 8e-6, topology::fabric_text(fabric)));
    base::write_results({.files = {{options.out, topology::fabric_json(fabric)}},
                         .printed = options.as_json || options.out.empty() ? topology::fabric_json(fabric) : ""});
  };
  return run(0, nullptr, measure, {.device = DeviceChoice::kCpu, .rings = RingMode::kRankOrder});
}

}  // namespace

void add_fabric_probe(CLI::App& fabric) {
  CLI::App& app = add_command(
      fabric, "probe", "Measure the links between a job's hosts, group the hosts by them, and write a fabric file",
      "mpirun --map-by node ringside fabric probe --out fabric.json");
  FabricProbeOptions& options = on_run(app, probe_fabric);
  add_text(app, "-o,--out", "FILE", options.out, "Where to write it (default: standard output)");
  add_quantity(app, "--seconds", kProbeSeconds, options.seconds, "How long each host spends with each other");
  app.add_flag("--json", options.as_json, "Print it even with --out");
}

}  // namespace ringside::cli

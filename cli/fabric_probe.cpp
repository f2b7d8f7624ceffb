#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include <ringside/context.hpp>

#include "cli/commands.hpp"
#include "cli/status_line.hpp"
#include "platform/base/output_file.hpp"
#include "platform/topology/fabric/fabric_file.hpp"
#include "platform/topology/fabric/inference.hpp"
#include "runtime/session/rank.hpp"
#include "tools/bench/link_probe.hpp"

namespace ringside::cli {

int fabric_probe_command(const Arguments& arguments) {
  std::string out;
  double seconds = 0.5;
  bool as_json = false;
  Command command("fabric probe",
                  "Measures the links between a job's hosts, groups the hosts by them, and writes a fabric file.",
                  "mpirun --map-by node ringside fabric probe --out fabric.json");
  command.text("-o,--out", "FILE", out, "Where to write it (default: standard output)");
  command.real("--seconds", seconds, "How long each host spends with each other");
  command.flag("--json", as_json, "Print it even with --out");
  if (!command.parse(arguments)) return 0;
  if (seconds < 0.01) throw InputError("--seconds takes 0.01 or more");
  return run(0, nullptr,
             [&](Context& context) {
               if (context.rank() == 0) base::check_outputs({{"--out", out}});
               const bench::LinkRates rates = [&] {
                 StatusLine line(context.rank() == 0);
                 return bench::probe_links(detail::Rank::of(context).control, base::Seconds(seconds),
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
               base::write_results({.files = {{out, topology::fabric_json(fabric)}},
                                    .printed = as_json || out.empty() ? topology::fabric_json(fabric) : ""});
             },
             {.device = DeviceChoice::kCpu, .rings = RingMode::kRankOrder});
}

}  // namespace ringside::cli

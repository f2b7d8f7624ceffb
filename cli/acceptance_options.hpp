#pragma once

#include <string>
#include <vector>

#include "cli/options.hpp"

namespace ringside::cli {

constexpr Quantity kProbeSeconds{"X", base::parse_number, 0.01, kNumber.max, "a number, 0.01 or more"};

/// The options of `doctor --expect`, which the front program passes on to the worker.
struct AcceptanceOptions {
  std::vector<const CLI::Option*> add_to(CLI::App& app) {
    CLI::Option* expect = add_text(app, "--expect", "FILE", expected_file,
                                   "Compare with this known good machine. Under mpirun or srun, check every host");
    return {expect,
            add_text(app, "--drain", "FILE", drain_file, "For --expect: write the bad hosts' names here, one on a line")
                ->needs(expect),
            add_quantity(app, "--size", kBufferSize, copy_bytes, "For --expect: bytes in one copy")->needs(expect),
            add_quantity(app, "--seconds", kProbeSeconds, seconds, "For --expect: how long each link is measured")
                ->needs(expect),
            app.add_flag("--json", as_json, "Print JSON")};
  }

  std::string expected_file;
  std::string drain_file;
  std::size_t copy_bytes = std::size_t{64} << 20U;
  double seconds = 0.5;
  bool as_json = false;
};

}  // namespace ringside::cli

#pragma once

// Each of these adds one command, with its options and its action. `program` is what came after "--".

#include "cli/command_line.hpp"

namespace ringside::cli {

// In `ringside`, which links neither MPI nor a device.
void add_predict(CLI::App& root);
/// If `arguments` are for this command, it removes mpirun's options from them, which CLI11 cannot parse.
void add_run(CLI::App& root, Arguments& arguments, const Arguments& program);
void add_exec(CLI::App& root, const Arguments& program);
void add_topo(CLI::App& root);
void add_plan(CLI::App& root);
CLI::App& add_fabric(CLI::App& root);
void add_doctor(CLI::App& root);

// In `ringside-worker`.
void add_train(CLI::App& root);
void add_evaluate(CLI::App& root);
void add_scale(CLI::App& root, const Arguments& program);
void add_report(CLI::App& root);
void add_probe(CLI::App& root);
void add_fabric_probe(CLI::App& fabric);
/// The part of `doctor` that measures hosts.
void add_doctor_hosts(CLI::App& root);
void add_data(CLI::App& root);
void add_bench_allreduce(CLI::App& bench);
void add_bench_copy(CLI::App& bench);
void add_bench_loader(CLI::App& bench);

}  // namespace ringside::cli

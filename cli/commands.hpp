#pragma once

// Each takes the arguments after its own name, and returns the exit status.

#include "cli/command.hpp"

namespace ringside::cli {

// In `ringside`, which links neither MPI nor a device.
int run_command(const Arguments& arguments);
int exec_command(const Arguments& arguments);
int topo_command(const Arguments& arguments);
int plan_command(const Arguments& arguments);
int fabric_command(const Arguments& arguments);
int doctor_command(const Arguments& arguments);
int predict_command(const Arguments& arguments);

/// What replaces this process with one of the worker's commands.
std::function<int(const Arguments&)> in_worker(const std::string& command);

// In `ringside-worker`.
int train_command(const Arguments& arguments);
int scale_command(const Arguments& arguments);
int fabric_probe_command(const Arguments& arguments);
int probe_command(const Arguments& arguments);
int bench_allreduce_command(const Arguments& arguments);
int bench_copy_command(const Arguments& arguments);
int bench_loader_command(const Arguments& arguments);
int data_command(const Arguments& arguments);

}  // namespace ringside::cli

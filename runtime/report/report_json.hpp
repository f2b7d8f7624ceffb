#pragma once

// The parts of a report whose JSON has just their members.

#include <ringside/report.hpp>

#include "platform/base/json.hpp"

namespace ringside {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TimeShares, input, copy, all_reduce, compute, other, optimizer, straggler)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EpochReport, loss, samples_per_second)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GpuUsage, busy_fraction, clock, max_clock, throttle_reasons, other_processes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankUsage, loader_cpu_wait_fraction, own_cpus, loader_cpus, saving_cpus,
                                   foreign_cpus, steal_fraction, throttled_fraction, major_faults, minor_faults,
                                   saving_fraction, program_fraction, launch_bound_fraction, saving_seconds,
                                   evaluating_seconds, gpu)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankReport, host, device, device_name, gpu, cpus, numa_node, pinned,
                                   local_page_fraction, peak_resident_bytes, weights_digest, shares, peak_device_bytes,
                                   cpu_wait_fraction, usage, processor)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepSeconds, median, p99)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WarmUp, steps, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LoaderReport, workers, read, decode, transform)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TimelineSpan, rank, step, part, start, seconds)

/// JSON has null for a number that is not finite.
void to_json(nlohmann::json& json, const Evaluation& evaluation);
void from_json(const nlohmann::json& json, Evaluation& evaluation);

}  // namespace ringside

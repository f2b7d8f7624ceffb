#pragma once

#include <ringside/report.hpp>

#include "platform/topology/json.hpp"

namespace ringside {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TimeShares, input, copy, all_reduce, compute, other, optimizer, straggler)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EpochReport, loss, samples_per_second)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankReport, host, device, device_name, gpu, cpus, numa_node, pinned,
                                   local_page_fraction, peak_resident_bytes, weights_digest, shares, peak_device_bytes)

}  // namespace ringside

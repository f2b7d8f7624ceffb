#pragma once

namespace ringside {

/// A step of 0.1 s on one rank, of which backward takes 0.04.
constexpr const char* kReport = R"({"version": 1, "steps": 1000, "seconds": 100.5, "samples": 64000,
"samples_per_second": 636.8, "global_batch": 64,
"gradient_bytes": 3000000, "bucket_bytes": [1000000, 2000000],
"step_seconds": {"median": 0.1, "p99": 0.12326},
"shares": {"input": 0.05, "copy": 0.05, "compute": 0.6, "optimizer": 0.25,
           "all_reduce": 0.0, "straggler": 0.0, "other": 0.05},
"ranks": [{"host": "a"}]})";

}  // namespace ringside

#pragma once

#include <cblas.h>

#include "platform/base/plugin.hpp"

namespace ringside::device {

struct OpenBlasCalls {
  decltype(cblas_sgemm)* sgemm;
  decltype(openblas_get_corename)* core_name;
  decltype(openblas_get_num_threads)* threads;
  decltype(openblas_set_num_threads)* set_threads;
};

inline constexpr base::Plugin<OpenBlasCalls()> kOpenBlasPlugin{"openblas", "OpenBLAS", "install libopenblas0"};

}  // namespace ringside::device

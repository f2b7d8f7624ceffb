#include "platform/device/cpu/openblas/plugin.hpp"

namespace ringside::device {

extern "C" const auto ringside_plugin = kOpenBlasPlugin.entry([] {
  return OpenBlasCalls{cblas_sgemm, openblas_get_corename, openblas_get_num_threads, openblas_set_num_threads};
});

}  // namespace ringside::device

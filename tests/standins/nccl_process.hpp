#pragma once

// What NCCL keeps for the life of a process.

#include <string>

namespace standin {

/// As an NCCL_PARAM: read from the environment the first time, and never again.
long nccl_parameter(const char* name, long otherwise);

/// NCCL's threads start in the first call of this, and may read the environment at any time afterwards. So it is a
/// breach to have added or removed one of NCCL's variables since.
void check_nccl_environment();

/// The first of these opens the log, as NCCL_DEBUG, NCCL_DEBUG_SUBSYS and NCCL_DEBUG_FILE then say.
void nccl_info(const std::string& subsystem, const std::string& text);
void nccl_warning(const std::string& text);
const char* last_nccl_warning();

}  // namespace standin

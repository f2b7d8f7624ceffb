#pragma once

// Other processes, as /proc shows them. One that has gone, or that may not be looked at, gives empty answers.

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace ringside {

std::string process_file(int pid, const char* name);
std::map<std::string, std::string> process_status(int pid);
/// The environment that it was started with, and one variable of that.
std::map<std::string, std::string> process_variables(int pid);
std::optional<std::string> process_variable(int pid, const std::string& name);
std::multimap<int, int> children_by_parent();

/// A size in this process's status, such as "VmHWM", in bytes.
std::uint64_t own_memory(const char* field);

std::string this_host();

/// Whether a process of this name starts MPI ranks.
bool is_mpi_daemon(const std::string& name);

}  // namespace ringside

#pragma once

// Other processes, as /proc shows them. One that has gone, or that may not be looked at, gives empty answers.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ringside::base {

std::string process_file(int pid, const char* name);
std::map<std::string, std::string> process_status(int pid);
/// The environment that it was started with, and one variable of that.
std::map<std::string, std::string> process_variables(int pid);
std::optional<std::string> process_variable(int pid, const std::string& name);
std::multimap<int, int> children_by_parent();
/// This process's children, their children, and so on.
std::vector<int> descendants();
/// The processor time of all those, and of the ones that have ended. It reads the status of every process on the host.
double descendants_cpu_seconds();
/// False once it has ended, even if its parent has not yet collected its status.
bool is_running(int pid);
bool is_stopped(int pid);
bool has_handler(int pid, int signal);

/// The folders of this process's control group and of each above it, for a controller such as "cpu". Those of versions
/// 1 and 2 are both listed, and need not exist.
std::vector<std::string> cgroup_folders(std::string_view controller);

/// A size in this process's status, such as "VmHWM", in bytes.
std::uint64_t own_memory(const char* field);

/// " ('ulimit -v' is 400000 KiB)", to end a message about running out of memory. Empty if no such limit is set.
std::string describe_memory_limits();

std::string this_host();

/// Whether a process of this name starts MPI ranks.
bool is_mpi_daemon(const std::string& name);
/// The nearest such ancestor of this process, looking up through wrapper scripts.
std::optional<int> mpi_daemon_above();

}  // namespace ringside::base

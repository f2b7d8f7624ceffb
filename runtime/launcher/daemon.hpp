#pragma once

// Open MPI 5 tells a rank neither why it was bound nor where mpirun is, so both are read from the process that started
// the rank. Its PMIx server knows, but cannot be asked safely: a client that disconnects is dropped from the fence in
// which other ranks' MPI_Init may be waiting, and a tool that connects on another host keeps mpirun from ever ending.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "platform/topology/machine/cpu_set.hpp"
#include "runtime/launcher/environment.hpp"

namespace ringside::launcher {

/// Reads Open MPI 4's list of hosts, such as "login,n[2:8-10]@0(4)" for login, n08, n09 and n10. Empty if it cannot.
std::vector<std::string> hosts_in_node_regex(std::string_view regex);

/// The lines of a configuration file, without their comments. A missing file has none.
std::vector<std::string> config_lines(const std::filesystem::path& path);

/// The folder above that of the mpirun in PATH.
std::filesystem::path mpirun_prefix(const Variables& variables);

/// The parameter files that an mpirun under `prefix` would read, with the one that counts most first.
std::vector<std::filesystem::path> mpi_parameter_files(const Variables& variables, const std::filesystem::path& prefix);

/// Open MPI's options, MCA variables and parameter files, as one list of words.
class MpiSettings {
 public:
  void add(std::string_view text);
  /// Adds the MCA variables among these, and the parameter files that an mpirun under `prefix` would read with them.
  void add_parameters(const Variables& variables, const std::filesystem::path& prefix);

  /// Whether they say which CPUs to use, and not just by which rule to bind.
  [[nodiscard]] bool name_cpus() const;
  /// Whether they refer to a further file that might.
  [[nodiscard]] bool may_name_cpus() const;
  /// Whether they may take hosts from somewhere.
  [[nodiscard]] bool may_name_hosts() const;
  [[nodiscard]] bool turn_binding_off() const;
  [[nodiscard]] bool oversubscribe() const;

 private:
  /// In lower case, with dashes for underscores.
  std::vector<std::string> words_;
};

/// The process that started an MPI rank: mpirun or mpiexec itself, or its daemon on another host.
struct Daemon {
  topology::CpuSet cpus{};
  /// Its CUDA_VISIBLE_DEVICES. A rank that has the same one has it in common with the others.
  std::optional<std::string> visible_gpus{};
  /// Whether it is Open MPI 5's mpirun itself. Only then do `settings` include the job's options.
  bool is_prterun = false;
  /// Whether it is Open MPI's daemon on another host than mpirun's.
  bool is_remote = false;
  /// If so, how many daemons there are, with mpirun; else 0.
  int count = 0;
  /// Under Open MPI 4, their hosts' names, by number.
  std::vector<std::string> hosts{};
  /// Under Open MPI 5, the name or address of mpirun's host.
  std::string mpirun_host{};
  MpiSettings settings{};
};

/// Looks up through wrapper scripts. Empty if no such process can be seen.
std::optional<Daemon> find_daemon(const Environment& environment);

}  // namespace ringside::launcher

#include "runtime/launcher/loopback.hpp"

#include <algorithm>

#include "platform/base/text.hpp"
#include "runtime/launcher/daemon.hpp"

namespace ringside::launcher {
namespace {

/// The value that the first of these files to have a line "NAME = VALUE" gives it.
std::optional<std::string> configured(const std::vector<std::filesystem::path>& files, std::string_view name) {
  for (const std::filesystem::path& path : files) {
    for (const std::string& line : config_lines(path)) {
      const std::vector<std::string_view> sides = base::split(line, '=');
      if (sides.size() > 1 && base::trim(sides[0]) == name) return std::string(base::trim(sides[1]));
    }
  }
  return std::nullopt;
}

/// Open MPI's TCP transport listens on every interface, whichever it is told to use, so it has to be left out.
std::optional<std::string> transports_without_network(const Variables& variables) {
  const std::string given =
      variables.contains("OMPI_MCA_btl")
          ? variables.at("OMPI_MCA_btl")
          : configured(mpi_parameter_files(variables, mpirun_prefix(variables)), "btl").value_or("");
  if (given.empty()) return "^tcp,ofi,uct,usnic";
  if (!given.starts_with('^')) return std::nullopt;
  const std::vector<std::string_view> excluded = base::split(std::string_view(given).substr(1), ',');
  const auto lacks = [&](std::string_view name) { return std::ranges::count(excluded, name) == 0; };
  if (!lacks("vader") || !lacks("sm")) return std::nullopt;  // Without shared memory, the ranks need the network.
  std::string all = given;
  for (const std::string name : {"tcp", "ofi", "uct", "usnic"}) all += lacks(name) ? ',' + name : "";
  return all;
}

bool nccl_has_interface(const Variables& variables) {
  std::vector<std::filesystem::path> files{"/etc/nccl.conf"};
  if (variables.contains("HOME")) files.emplace_back(variables.at("HOME") + "/.nccl.conf");
  if (variables.contains("NCCL_CONF_FILE")) files.emplace_back(variables.at("NCCL_CONF_FILE"));
  return variables.contains("NCCL_SOCKET_IFNAME") || variables.contains("NCCL_COMM_ID") ||
         configured(files, "NCCL_SOCKET_IFNAME");
}

}  // namespace

Variables loopback_settings(const Environment& environment) {
  if (environment.host_count != 1) return {};
  const Variables& variables = environment.variables;
  Variables settings;
  if (!nccl_has_interface(variables)) settings["NCCL_SOCKET_IFNAME"] = "lo";
  if (!variables.contains("GLOO_SOCKET_IFNAME")) settings["GLOO_SOCKET_IFNAME"] = "lo";
  if (!environment.has_mpi) return settings;
  if (const auto transports = transports_without_network(variables)) settings["OMPI_MCA_btl"] = *transports;
  if (!variables.contains("UCX_TLS") && !variables.contains("UCX_NET_DEVICES")) settings["UCX_TLS"] = "^tcp";
  return settings;
}

}  // namespace ringside::launcher

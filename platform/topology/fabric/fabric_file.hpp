#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "platform/base/source.hpp"
#include "platform/topology/fabric/fabric.hpp"

namespace ringside::topology {

/// `kubectl get nodes` prints about 15 KB for each.
constexpr std::size_t kLargestFabricBytes = std::size_t{1} << 30U;

/// Recognises the format from the content. Any fault is an `InputError` with the file and the line.
/// `tier_labels` are a site's own Kubernetes labels for its switches, nearest first.
Fabric read_fabric(const base::Source& source, const std::vector<std::string>& tier_labels = {});
Fabric load_fabric(const std::filesystem::path& path, const std::vector<std::string>& tier_labels = {});

/// Gives hosts other names, from lines that each have an old name and a new one.
void rename_hosts(Fabric& fabric, const base::Source& names);

std::vector<std::string> export_formats();
/// Throws if a host's name cannot be written in that format.
std::string export_fabric(const Fabric& fabric, const std::string& format, int slots = 0);
/// Ringside's own format.
std::string fabric_json(const Fabric& fabric);
/// A host file for mpirun. With no `slots`, mpirun counts each host's cores.
std::string hostfile(const std::vector<std::string>& hosts, int slots = 0);
/// Throws unless each name is safe, unquoted, in a host list, a host file and a shell.
void require_plain_names(const std::vector<std::string>& hosts);

/// Shows a fabric as trees of text, or as a picture that refers to nothing outside itself.
std::string fabric_text(const Fabric& fabric);
std::string fabric_svg(const Fabric& fabric);

}  // namespace ringside::topology

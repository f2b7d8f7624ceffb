#include "platform/topology/machine/formats/machine_file.hpp"

#include <fmt/core.h>

#include "platform/base/text.hpp"
#include "platform/topology/machine/formats/nccl_xml.hpp"

namespace ringside::topology {
namespace {

bool is_xml(const base::Source& source) { return base::trim(source.text()).starts_with('<'); }

}  // namespace

bool is_nccl_topology(const base::Source& source) {
  return is_xml(source) && base::Xml(source).root().name() == std::string_view("system");
}

Machine read_machine(const base::Source& source) {
  if (base::trim(source.text()).starts_with('{')) return read_machine_json(source);
  if (base::trim(source.text()).starts_with("Machine  "))
    source.refuse(1, "this is what 'ringside topo' shows to people: save 'ringside topo --json' instead");
  if (!is_xml(source)) return read_smi_matrix(source);
  const base::Xml xml(source);
  const std::string_view root = xml.root().name();
  if (root == "topology") return read_hwloc_xml(xml);
  if (root == "system") return read_nccl_topology(xml).whole_machine(source);
  if (root == "graphs")
    xml.refuse(xml.root(), "this is an NCCL graph file, which lists rings and describes no machine");
  if (root == "domain") xml.refuse(xml.root(), "this is a libvirt domain: give it to 'ringside doctor --libvirt'");
  xml.refuse(xml.root(), fmt::format("<{}> starts neither hwloc's XML (<topology>) nor NCCL's (<system>)", root));
}

}  // namespace ringside::topology

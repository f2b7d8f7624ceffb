#pragma once

#include <string>

#include "platform/base/source.hpp"
#include "platform/base/xml.hpp"
#include "platform/topology/machine/machine.hpp"

namespace ringside::topology {

/// Recognises the format from the content. Any fault is an `InputError` with the file and the line.
Machine read_machine(const base::Source& source);

/// Whether a file is in NCCL's topology format.
bool is_nccl_topology(const base::Source& source);

/// hwloc's XML, versions 1 to 3.
Machine read_hwloc_xml(const base::Xml& xml);
/// The output of `nvidia-smi topo -m`, with whatever was pasted around it.
Machine read_smi_matrix(const base::Source& source);
/// Ringside's own format.
Machine read_machine_json(const base::Source& source);
std::string machine_json(const Machine& machine);

}  // namespace ringside::topology

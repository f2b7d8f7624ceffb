#pragma once

// One small machine in each format: two nodes of two cores with two threads, a GPU on each, and a network card under
// the first GPU's switch.

#include <string>

#include "platform/topology/machine/formats/machine_file.hpp"

namespace ringside::test {

inline topology::Machine machine_from(const std::string& text) {
  return topology::read_machine(base::Source("file", text));
}

inline std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

constexpr const char* kSmi =
    "\tGPU0\tGPU1\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\n"
    "GPU0\t X \tNV2\tPIX\t0-1,4-5\t0\t\tN/A\n"
    "GPU1\tNV2\t X \tSYS\t2-3,6-7\t1\t\tN/A\n"
    "NIC0\tPIX\tSYS\t X \t\t\t\n"
    "\n"
    "NIC Legend:\n"
    "  NIC0: mlx5_0\n";

constexpr const char* kNccl = R"(<system version="1">
  <cpu numaid="1" affinity="000000cc">
    <pci busid="0000:90:00.0" class="0x030200"><gpu dev="1"><nvlink target="0000:12:00.0" count="2" tclass="0x030200"/></gpu></pci>
  </cpu>
  <cpu numaid="0" affinity="00000033">
    <pci busid="0000:10:00.0" class="0x060400">
      <pci busid="0000:12:00.0" class="0x030200" link_speed="16 GT/s" link_width="16"/>
      <pci busid="0000:13:00.0" class="0x020700"><nic><net name="mlx5_0"/></nic></pci>
    </pci>
  </cpu>
</system>
)";

/// It also has a service processor's display chip, and a node of GPU memory.
constexpr const char* kHwloc = R"(<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
 <object type="Machine" cpuset="0x000000ff" allowed_cpuset="0x000000ff">
  <object type="Package" cpuset="0x00000033">
   <object type="NUMANode" os_index="0" cpuset="0x00000033" local_memory="100000000000"/>
   <object type="NUMANode" os_index="250" subtype="GPUMemory" cpuset="0x00000033" local_memory="100000000000"/>
   <object type="Bridge" bridge_type="0-1" bridge_pci="0000:[0f-13]">
    <object type="PCIDev" pci_busid="0000:0f:01.0" pci_type="0300 [1a03:2000] [0000:0000] 00"/>
    <object type="Bridge" bridge_type="1-1" pci_busid="0000:0f:00.0">
     <object type="Bridge" bridge_type="1-1" pci_busid="0000:10:00.0">
      <object type="Bridge" bridge_type="1-1" pci_busid="0000:11:00.0">
       <object type="PCIDev" gp_index="7" pci_busid="0000:12:00.0" pci_type="0302 [10de:20b0] [0000:0000] a1"/>
      </object>
      <object type="Bridge" bridge_type="1-1" pci_busid="0000:11:01.0">
       <object type="PCIDev" pci_busid="0000:13:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00">
        <object type="OSDev" name="ib0"/>
        <object type="OSDev" name="mlx5_0"><info name="NodeGUID" value="0:0:0:1"/></object>
       </object>
      </object>
     </object>
    </object>
   </object>
  </object>
  <object type="Package" cpuset="0x000000cc">
   <object type="NUMANode" os_index="1" cpuset="0x000000cc" local_memory="100000000000"/>
   <object type="Bridge" bridge_type="0-1" bridge_pci="0000:[90-90]">
    <object type="PCIDev" gp_index="8" pci_busid="0000:90:00.0" pci_type="0302 [10de:20b0] [0000:0000] a1"/>
   </object>
  </object>
 </object>
 <distances2 type="PCIDev" nbobjs="2" name="NVLinkBandwidth" indexing="gp">
  <indexes>7 8</indexes>
  <u64values>0 50000 50000 0</u64values>
 </distances2>
</topology>
)";

}  // namespace ringside::test

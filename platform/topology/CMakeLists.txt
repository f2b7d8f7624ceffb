ringside_layer(ringside_topology
  binding.cpp cpu_set.cpp discovery.cpp machine.cpp nvml.cpp output_file.cpp overlay.cpp pci_address.cpp placement.cpp
  processes.cpp relation.cpp shared_library.cpp standard_streams.cpp table.cpp text.cpp visible_gpus.cpp
  doctor/guest_alignment.cpp doctor/guest_audit.cpp doctor/machine_checks.cpp doctor/process_audit.cpp
  fabric/builder.cpp fabric/cloud.cpp fabric/fabric.cpp fabric/fabric_file.cpp fabric/fabric_json.cpp
  fabric/fabric_view.cpp fabric/host_choice.cpp fabric/hostlist.cpp fabric/ibnetdiscover.cpp fabric/inference.cpp
  fabric/kubernetes_reader.cpp fabric/kubernetes_writer.cpp fabric/slurm_blocks.cpp fabric/slurm_reader.cpp
  fabric/slurm_writer.cpp fabric/tiers.cpp fabric/topograph_model.cpp
  formats/document.cpp formats/hwloc_xml.cpp formats/libvirt_xml.cpp formats/machine_file.cpp formats/machine_json.cpp
  formats/machine_svg.cpp formats/machine_text.cpp formats/machine_tree.cpp formats/nccl_xml.cpp formats/smi_matrix.cpp
  formats/smi_table.cpp formats/source.cpp formats/xml.cpp formats/yaml_writer.cpp
  LINKS PkgConfig::hwloc PkgConfig::numa PkgConfig::utf8proc PkgConfig::yaml ${CMAKE_DL_LIBS})

# Apart from the communicators, so that planning a ring loads neither MPI nor a device.
ringside_layer(ringside_planner
  planner/link_model.cpp planner/nccl_graph.cpp planner/ring_order.cpp planner/ring_plan.cpp planner/ring_search.cpp
  planner/rings_svg.cpp
  USES ringside_topology)

ringside_layer(ringside_collectives
  collective.cpp connect.cpp gossip.cpp group.cpp handshake.cpp host_ring.cpp permutation.cpp
  mpi/mpi_group.cpp mpi/mpi_links.cpp mpi/session.cpp shm/direct.cpp shm/segment.cpp shm/shm_links.cpp
  USES ringside_planner ringside_device LINKS MPI::MPI_C)
target_compile_definitions(ringside_collectives PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

if(RINGSIDE_HAS_NCCL)
  ringside_layer(ringside_nccl
    nccl/log.cpp nccl/module.cpp nccl/nccl_communicator.cpp nccl/session.cpp nccl/settings.cpp
    USES ringside_collectives LINKS ringside_libnccl)
endif()

add_subdirectory(predictor)

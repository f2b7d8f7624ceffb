ringside_library(collectives FOLDERS planner control control/tcp host USES device)

if(MPI_C_FOUND)
  ringside_plugin(mpi control/mpi USES collectives LINKS MPI::MPI_C)
  target_compile_definitions(ringside_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
else()
  message(STATUS "Ringside: no MPI, so only Python under torchrun can have several ranks")
endif()

if(RINGSIDE_HAS_NCCL)
  ringside_plugin(nccl nccl USES collectives LINKS ringside_libnccl)
endif()

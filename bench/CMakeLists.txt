set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(step_floor peers/step_floor.cpp)
target_link_libraries(step_floor PRIVATE PkgConfig::openblas)

find_package(JPEG REQUIRED)
add_executable(decode_floor peers/decode_floor.cpp)
target_link_libraries(decode_floor PRIVATE JPEG::JPEG)

add_executable(allreduce_floor peers/allreduce_floor.cpp)
target_link_libraries(allreduce_floor PRIVATE MPI::MPI_C)
target_compile_definitions(allreduce_floor PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

cmake_minimum_required(VERSION 3.25)
project(ringside VERSION 0.1.0 LANGUAGES C CXX)

option(RINGSIDE_CUDA "Build the CUDA and NCCL back ends if their toolkits are found" ON)
option(RINGSIDE_TORCH "Build ringside::torch and its models if LibTorch is found" ON)
option(RINGSIDE_TESTS "Build the tests, the examples and the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(RINGSIDE_JOIN "Compile each folder's files as one: quicker from scratch, slower after an edit" ON)
option(RINGSIDE_WERROR "Treat warnings as errors" OFF)
set(RINGSIDE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(platform/topology)
add_subdirectory(platform/device)
add_subdirectory(pipeline)
add_subdirectory(collectives)
add_subdirectory(runtime)
add_subdirectory(models)
add_subdirectory(cli)

add_library(ringside INTERFACE)
target_link_libraries(ringside INTERFACE ringside_models)
# PyTorch's wheels export their own std::filesystem, whose remove_all crashes, and checkpoints are pruned with that. So
# a program must find the system's first. CMake puts link options ahead of all libraries.
set(system_library_first -Wl,--push-state,--no-as-needed,-lstdc++,--pop-state)
target_link_options(ringside INTERFACE ${system_library_first})
add_library(ringside::ringside ALIAS ringside)

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Install.cmake)
endif()

if(RINGSIDE_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()

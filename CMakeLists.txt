cmake_minimum_required(VERSION 3.25)
project(ringside VERSION 0.2.0 LANGUAGES C CXX)

option(RINGSIDE_CUDA "Build the CUDA and NCCL back ends if their toolkits are found" ON)
option(RINGSIDE_TORCH "Build ringside::torch and its models if LibTorch is found" ON)
option(RINGSIDE_ARROW "Build the readers of Parquet and S3 if Apache Arrow is found" ON)
option(RINGSIDE_PYTHON "Build the Python package, with the nanobind of Python_EXECUTABLE" OFF)
option(RINGSIDE_TESTS "Build the tests, the examples and the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(RINGSIDE_UNITY_BUILD "Compile each folder's files as one: quicker from scratch, slower after an edit" ON)
option(RINGSIDE_WERROR "Treat warnings as errors" OFF)
set(RINGSIDE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)

# Each folder uses only those before it. docs/contributing/architecture.md says what they hold.
set(runtime_folders platform/base platform/storage platform/topology platform/device pipeline collectives
  runtime/launcher runtime/session runtime/report runtime/train models)
foreach(folder IN LISTS runtime_folders ITEMS runtime/script tools/doctor tools/predict tools/scale tools/bench tools/data cli)
  add_subdirectory(${folder})
endforeach()

# What users link: all of the runtime in one shared library, which exports only the API.
add_library(ringside SHARED)
add_library(ringside::ringside ALIAS ringside)
foreach(folder IN LISTS runtime_folders)
  cmake_path(GET folder FILENAME name)
  target_sources(ringside PRIVATE $<TARGET_OBJECTS:ringside_${name}>)
endforeach()
target_link_libraries(ringside PRIVATE ringside_models)
ringside_exports(ringside ${PROJECT_SOURCE_DIR}/cmake/api.map)
# Until version 1, each minor version may change the layout of the API's structs.
set_target_properties(ringside PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(ringside PUBLIC cxx_std_20)
target_include_directories(ringside PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_options(ringside INTERFACE ${system_library_first})

# Nothing links a plug-in, but it must be built with whatever may load it.
get_property(plugins GLOBAL PROPERTY ringside_plugins)
if(plugins)
  add_dependencies(ringside ${plugins})
  add_dependencies(ringside_worker ${plugins})
endif()

if(RINGSIDE_PYTHON)
  add_subdirectory(python)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  include(cmake/Install.cmake)
endif()

if(RINGSIDE_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()

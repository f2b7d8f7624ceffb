# Finds the libraries, and says which optional parts will be built.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(pugixml REQUIRED)
find_package(ZLIB REQUIRED)
find_package(MPI COMPONENTS C)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)
pkg_check_modules(numa REQUIRED IMPORTED_TARGET numa)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy>=1.0.3)
pkg_check_modules(openblas REQUIRED IMPORTED_TARGET openblas)

# What code inside the project has, and its users do not.
add_library(ringside_internal INTERFACE)
target_include_directories(ringside_internal INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(ringside_internal INTERFACE RINGSIDE_VERSION="${PROJECT_VERSION}")
target_link_libraries(ringside_internal INTERFACE fmt::fmt nlohmann_json::nlohmann_json pugixml::pugixml Threads::Threads)
target_link_options(ringside_internal INTERFACE ${system_library_first})

# LibTorch comes first, since it decides which CUDA the rest is built with.
include(${CMAKE_CURRENT_LIST_DIR}/LibTorch.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Arrow.cmake)

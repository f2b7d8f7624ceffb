# The emulator needs no shared library of its own, so the stand-ins also run in a bare root.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED CONFIG COMPONENTS context)

add_library(emulator STATIC emulator.cpp)
set_target_properties(emulator PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(emulator PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(emulator PRIVATE -O2)
target_link_libraries(emulator PRIVATE Boost::context)

# ringside_emulate(TARGET FILE.cu...)
# Compiles CUDA files for the CPU, into a target of the calling folder. They include <cuda_runtime.h>, and launch their
# kernels with cudaLaunchKernel. Only they see the emulator's CUDA headers. A misaligned access traps (SIGILL).
function(ringside_emulate target)
  set(options -O2 -fno-strict-aliasing -Wno-unknown-pragmas -fsanitize=alignment -fsanitize-undefined-trap-on-error)
  target_sources(${target} PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES
    LANGUAGE CXX
    SKIP_UNITY_BUILD_INCLUSION ON
    INCLUDE_DIRECTORIES ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/include
    COMPILE_OPTIONS "${options}")
  target_link_libraries(${target} PRIVATE emulator)
endfunction()

# The sanitizers cannot follow fibers, and their presets leave out this label.
add_executable(emulator_tests)
ringside_emulate(emulator_tests emulator_test.cu)
ringside_discover_tests(emulator_tests system)

# The fused kernels on the emulator, under the real library's name. The tests put this folder on LD_LIBRARY_PATH, and run
# the product's own layers on the CPU's tensors. On a GPU, run `RINGSIDE_DEVICE=cuda fused_tests` without it.
add_library(emulated_fused_kernels SHARED)
get_target_property(kernels ringside_torch_kernels SOURCES)
ringside_emulate(emulated_fused_kernels ${kernels})
target_include_directories(emulated_fused_kernels PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(emulated_fused_kernels PROPERTIES
  OUTPUT_NAME ringside_fused_kernels LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(fused_tests ${sources} ${PROJECT_SOURCE_DIR}/tests/contract/main.cpp)
ringside_unity_build(fused_tests)
target_link_libraries(fused_tests PRIVATE ringside_torch_models torch test_support)
target_link_options(fused_tests PRIVATE LINKER:--export-dynamic-symbol=*emulator*on_launch*)
target_compile_options(fused_tests PRIVATE -O0)
add_dependencies(fused_tests emulated_fused_kernels)

# LibTorch is slow to load, so each process runs many tests.
function(ringside_fused_test name order filter)
  add_test(NAME Fused.${name} COMMAND fused_tests --gtest_filter=${filter})
  set_tests_properties(Fused.${name} PROPERTIES LABELS system TIMEOUT 400
    ENVIRONMENT "RINGSIDE_DEVICE=cpu;RINGSIDE_EMULATOR_ORDER=${order};OMP_NUM_THREADS=1"
    ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR})
endfunction()

ringside_fused_test(Layers forward -FusedNetwork.*:FusedTraining.*)
ringside_fused_test(LayersWithThreadsReversed backward -FusedNetwork.*:FusedTraining.*)
ringside_fused_test(Networks forward FusedNetwork.*)
ringside_fused_test(NetworksWithThreadsReversed backward FusedNetwork.*)
ringside_fused_test(Training forward FusedTraining.*)

# What a build without fused layers has in their place, so that it is compiled and linted here too.
add_library(without_fused_layers OBJECT ${PROJECT_SOURCE_DIR}/models/torch/fused/absent.cpp)
target_link_libraries(without_fused_layers PRIVATE torch ringside_internal)

find_package(GTest REQUIRED CONFIG)
include(ProcessorCount)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# Tests gain nothing from deep optimisation, and must round as the kernels do.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O1;-ffp-contract=off>")

add_library(test_support STATIC support/commands.cpp support/files.cpp support/made_up_time.cpp
  support/probe_device.cpp support/race_checker.cpp support/thread_ranks.cpp)
target_link_libraries(test_support PUBLIC ringside_models GTest::gmock PRIVATE ZLIB::ZLIB)
target_include_directories(test_support SYSTEM PUBLIC ${openblas_INCLUDE_DIRS})
set_source_files_properties(support/commands.cpp PROPERTIES
  COMPILE_DEFINITIONS RINGSIDE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_dependencies(test_support ringside)  # For its plug-ins.

# The MPI settings skip probes for fast fabrics, which take longer than most tests, and keep traffic on this host.
# So do those for AWS.
set(test_environment RINGSIDE_DEVICE=cpu XDG_CONFIG_HOME=/nonexistent
  AWS_EC2_METADATA_DISABLED=true AWS_REGION=us-east-1 AWS_ENDPOINT_URL=http://127.0.0.1:1
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_odls_base_sigkill_timeout=0)

add_library(test_main OBJECT support/main.cpp)
target_link_libraries(test_main PUBLIC GTest::gmock)

# Gives a program of GoogleTest tests its `main`, and has ctest run each of them in a process of its own.
function(ringside_discover_tests name label)
  target_link_libraries(${name} PRIVATE test_main)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}.cmake)
  file(GENERATE OUTPUT ${script} CONTENT "include([[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/support/discover_tests.cmake]])
add_tests_of([[$<TARGET_FILE:${name}>]] ${label} ${test_environment})\n")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()

function(ringside_suite name label)
  add_executable(${name} ${ARGN})
  ringside_unity_build(${name})
  target_link_libraries(${name} PRIVATE test_support)
  ringside_discover_tests(${name} ${label})
endfunction()

function(ringside_mpi_test name ranks)
  add_test(NAME ${name} COMMAND env ${test_environment} mpirun --oversubscribe -np ${ranks} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS system TIMEOUT 400)
endfunction()

# Has ctest run each of a folder's test_*.py with pytest.
function(ringside_pytests suite folder)
  set(tests ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${tests} ${tests}/${folder}/test_*.py)
  foreach(file IN LISTS files)
    string(REGEX REPLACE ".*/test_(.*)\\.py" "${suite}.\\1" name ${file})
    add_test(NAME ${name} COMMAND env ${test_environment} ${tests}/pytest ${PROJECT_BINARY_DIR} ${file})
    set_tests_properties(${name} PROPERTIES LABELS system TIMEOUT 1800 PROCESSORS 2 SKIP_RETURN_CODE 77)
  endforeach()
endfunction()

add_subdirectory(emulator)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  platform/*_test.cpp collectives/*_test.cpp runtime/*_test.cpp tools/doctor/*_test.cpp)
ringside_suite(unit_tests unit ${sources})
target_link_libraries(unit_tests PRIVATE ringside_doctor ringside_bench ringside_scale ringside_script PkgConfig::highway)
# One unit for each layer, since most of the time goes to GoogleTest's headers.
foreach(layer IN ITEMS platform runtime)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*_test.cpp)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP all_${layer})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS contract/*.cpp)
add_executable(contract_tests ${sources})
ringside_unity_build(contract_tests test_support)
target_link_libraries(contract_tests PRIVATE test_support ringside_bench)
add_test(NAME Contract.Cpu COMMAND env ${test_environment} $<TARGET_FILE:contract_tests>)
set_tests_properties(Contract.Cpu PROPERTIES LABELS unit TIMEOUT 400)
foreach(ranks RANGE 1 5)
  ringside_mpi_test(Contract.CpuOn${ranks}Ranks ${ranks} $<TARGET_FILE:contract_tests>
    --gtest_filter=Communicator*:Training*)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS system/*_test.cpp)
ringside_suite(system_tests system ${sources})
target_link_libraries(system_tests PRIVATE ringside_doctor ringside_scale)
add_executable(without_memory_policy system/without_memory_policy.cpp)
add_library(hanging_reads MODULE system/hanging_reads.cpp)
set_target_properties(hanging_reads PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(planted system/planted.cpp)
target_link_libraries(planted PRIVATE ringside_models)
foreach(program IN ITEMS own_main small_mlp)
  add_executable(${program} system/${program}.cpp)
  target_link_libraries(${program} PRIVATE ringside::ringside)
endforeach()
add_executable(test_endings system/test_endings.cpp)
target_link_libraries(test_endings PRIVATE test_main)
add_dependencies(system_tests own_main ringside_cli train_mlp own_data own_model contract_tests planted without_memory_policy
  hanging_reads small_mlp test_endings ringside_man)

ProcessorCount(cores)
if(cores EQUAL 0)
  set(cores 1)
endif()
add_test(NAME FetchContent.BuildsWithNoBuildTypeAndNoUnityAndTrains
  COMMAND env ${test_environment} ${CMAKE_CURRENT_SOURCE_DIR}/system/fetch_content_job
    ${CMAKE_CURRENT_BINARY_DIR}/fetch-content ${cores} -DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER})
set_tests_properties(FetchContent.BuildsWithNoBuildTypeAndNoUnityAndTrains PROPERTIES
  LABELS system TIMEOUT 1800 PROCESSORS ${cores} SKIP_RETURN_CODE 77)

if(RINGSIDE_HAS_TORCH)
  file(GLOB sources CONFIGURE_DEPENDS models/torch/*.cpp)
  add_executable(torch_tests ${sources} contract/main.cpp)
  ringside_unity_build(torch_tests)
  target_link_libraries(torch_tests PRIVATE test_support torch)
  target_compile_options(torch_tests PRIVATE -O0)
  add_dependencies(system_tests torch_tests train_torch tag_tokens)
  add_subdirectory(recipes)
  ringside_mpi_test(Contract.TorchOn1Rank 1 $<TARGET_FILE:torch_tests>)
  ringside_mpi_test(Contract.TorchOn3Ranks 3 $<TARGET_FILE:torch_tests> --gtest_filter=TorchContract*)
endif()

if(TARGET ringside_torch_kernels)
  add_subdirectory(models/fused)
endif()

add_subdirectory(pipeline)

if(RINGSIDE_PYTHON)
  ringside_pytests(Python python)
  if(RINGSIDE_HAS_ARROW)
    ringside_pytests(Tables tables)
  endif()
endif()

if(RINGSIDE_HAS_NCCL)
  add_subdirectory(standins)
  add_dependencies(system_tests standins)
endif()
add_test(NAME Build.ChoosesCudaArchitectures COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/cuda_architectures.cmake)

if(NOT RINGSIDE_SANITIZE)  # Sanitizers bring their own allocator.
  add_executable(steady_step system/steady_step.cpp)
  target_link_libraries(steady_step PRIVATE test_support)
  ringside_mpi_test(SteadyStep.AllocatesNothingOn1Rank 1 $<TARGET_FILE:steady_step>)
  ringside_mpi_test(SteadyStep.AllocatesNothingOn2Ranks 2 $<TARGET_FILE:steady_step>)
endif()

add_subdirectory(tools/predict)
add_subdirectory(fuzz)

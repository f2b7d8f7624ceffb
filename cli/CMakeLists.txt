add_library(ringside_options STATIC command_line.cpp)
target_link_libraries(ringside_options PUBLIC ringside_internal ringside_launcher CLI11::CLI11)

add_executable(ringside_worker bench_allreduce.cpp bench_copy.cpp bench_loader.cpp data.cpp data_options.cpp
  doctor_hosts.cpp evaluate.cpp fabric_probe.cpp model_options.cpp probe.cpp recipe_options.cpp report.cpp scale.cpp
  status_line.cpp train.cpp train_options.cpp worker_main.cpp)
target_link_libraries(ringside_worker PRIVATE ringside_options ringside_models ringside_bench ringside_data
  ringside_doctor ringside_scale)
set_target_properties(ringside_worker PROPERTIES
  OUTPUT_NAME ringside-worker RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)

add_executable(ringside_cli doctor.cpp exec.cpp fabric.cpp main.cpp mpirun_options.cpp plan.cpp predict.cpp run.cpp topo.cpp)
target_link_libraries(ringside_cli PRIVATE ringside_options ringside_doctor ringside_predict)
set_target_properties(ringside_cli PROPERTIES OUTPUT_NAME ringside)
ringside_unity_build(ringside_options ringside_worker ringside_cli)
add_dependencies(ringside_cli ringside_worker)
if(RINGSIDE_HAS_TORCH)
  add_dependencies(ringside_cli ringside_torch_models)
endif()

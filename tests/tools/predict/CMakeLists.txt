# Apart from the other unit tests, as it needs no device. The command's own tests start the program.
add_executable(predictor_tests command_test.cpp model_test.cpp)
target_link_libraries(predictor_tests PRIVATE ringside_predict)
target_compile_definitions(predictor_tests PRIVATE
  RINGSIDE_PROGRAM="$<TARGET_FILE:ringside_cli>" PUBLISHED_FIGURES="${CMAKE_CURRENT_SOURCE_DIR}/published.json")
add_dependencies(predictor_tests ringside_cli)
ringside_discover_tests(predictor_tests unit)
ringside_unity_build(predictor_tests)

# Published weights and whole recipes, against PyTorch, torchvision, timm and Transformers. scripts/references installs
# those, and the tests download their two models by name.
add_executable(print_logits print_logits.cpp)
target_link_libraries(print_logits PRIVATE ringside::torch ringside_internal)
target_compile_options(print_logits PRIVATE -O0)
add_executable(print_order print_order.cpp)
target_link_libraries(print_order PRIVATE ringside_pipeline)

file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(file IN LISTS tests)
  string(REGEX REPLACE "test_(.*)\\.py" "Recipes.\\1" name ${file})
  add_test(NAME ${name} COMMAND env ${test_environment} ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR} ${file})
  set_tests_properties(${name} PROPERTIES LABELS system TIMEOUT 1200 PROCESSORS 2 SKIP_RETURN_CODE 77)
endforeach()

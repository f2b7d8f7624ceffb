# Published weights and whole recipes, against PyTorch, torchvision, timm and Transformers. scripts/references installs
# those, and the tests download their two models by name.
add_executable(print_logits print_logits.cpp)
target_link_libraries(print_logits PRIVATE ringside::torch ringside_internal)
target_compile_options(print_logits PRIVATE -O0)
add_executable(print_order print_order.cpp)
target_link_libraries(print_order PRIVATE ringside_pipeline)

ringside_pytests(Recipes recipes)

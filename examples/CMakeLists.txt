set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(example IN ITEMS train_mlp own_data own_model own_session fine_tune)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE ringside::ringside)
endforeach()

if(TARGET ringside::torch)
  foreach(example IN ITEMS train_torch tag_tokens)
    add_executable(${example} ${example}.cpp)
    target_link_libraries(${example} PRIVATE ringside::torch)
    target_compile_options(${example} PRIVATE -O0)  # Its time is all spent inside LibTorch.
  endforeach()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(example IN ITEMS train_mlp own_data own_model own_session)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE ringside::ringside)
endforeach()

if(TARGET ringside::torch)
  add_executable(train_torch train_torch.cpp)
  target_link_libraries(train_torch PRIVATE ringside::torch)
  target_compile_options(train_torch PRIVATE -O0)  # Its time is all spent inside LibTorch.
endif()

# What `cmake --install` and CPack deliver. The programs find their libraries and each other by relative paths, so the
# folders' names are fixed, and the tree may be moved.

include(CMakePackageConfigHelpers)
set(generated ${PROJECT_BINARY_DIR}/install)

set(backends ${plugins} ringside_torch_models ringside_torch_kernels)
# The build tree has the same layout. CMake would otherwise pad its search paths with empty entries, which the dynamic
# loader takes for the current folder.
set_target_properties(ringside ringside_cli ringside_worker PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
foreach(backend IN LISTS backends)
  if(NOT TARGET ${backend})
    continue()
  endif()
  # Some are packaged apart, so that the rest needs none of CUDA, LibTorch and Arrow.
  set(component core)
  if(backend MATCHES "cuda|nccl")
    set(component cuda)
  elseif(backend MATCHES "torch")
    set(component torch)
  elseif(backend MATCHES "arrow")
    set(component arrow)
  endif()
  set_target_properties(${backend} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${backend} LIBRARY DESTINATION lib COMPONENT ${component})
endforeach()
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME core)
install(TARGETS ringside EXPORT ringside LIBRARY DESTINATION lib)
install(TARGETS ringside_cli RUNTIME DESTINATION bin)
install(TARGETS ringside_worker RUNTIME DESTINATION libexec)
install(DIRECTORY include/ringside DESTINATION include)
install(DIRECTORY docs examples DESTINATION share/doc/ringside PATTERN CMakeLists.txt EXCLUDE)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE DESTINATION share/doc/ringside)
install(FILES LICENSE DESTINATION share/doc/ringside RENAME copyright)
install(FILES cli/completion.bash DESTINATION share/bash-completion/completions RENAME ringside)

install(EXPORT ringside NAMESPACE ringside:: FILE ringside-targets.cmake DESTINATION lib/cmake/ringside)
write_basic_package_version_file(${generated}/ringside-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/ringside-config.cmake ${generated}/ringside-config-version.cmake DESTINATION lib/cmake/ringside)
configure_file(cmake/ringside.pc.in ${generated}/ringside.pc @ONLY)
install(FILES ${generated}/ringside.pc DESTINATION lib/pkgconfig)

add_custom_command(OUTPUT ${generated}/ringside.1
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:ringside_cli> -DPAGE=${generated}/ringside.1
    -DVERSION=${PROJECT_VERSION} -P ${PROJECT_SOURCE_DIR}/cmake/ManPage.cmake
  DEPENDS ringside_cli ringside_worker cmake/ManPage.cmake VERBATIM)
add_custom_target(ringside_man ALL DEPENDS ${generated}/ringside.1)
install(FILES ${generated}/ringside.1 DESTINATION share/man/man1)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Ringside maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "distributed training runtime")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR}/lib)
set(CPACK_DEBIAN_CORE_PACKAGE_NAME ringside)
set(CPACK_DEBIAN_CORE_DESCRIPTION "Binds ranks beside their GPUs, feeds them, reduces their gradients, and reports on scaling.")
set(CPACK_DEBIAN_CORE_PACKAGE_DEPENDS openmpi-bin)  # It is run, and not linked.
set(CPACK_DEBIAN_CORE_PACKAGE_RECOMMENDS dataset-fashion-mnist)
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The CUDA and NCCL back ends. They need NVIDIA's driver, CUDA runtime, cuBLAS and NCCL.")
set(CPACK_DEBIAN_TORCH_DESCRIPTION "ResNet and GPT-2, on LibTorch.")
set(CPACK_DEBIAN_ARROW_DESCRIPTION "Parquet and S3, on Apache Arrow.")
set(CPACK_DEBIAN_ARROW_PACKAGE_DEPENDS "ringside (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "ringside (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_TORCH_PACKAGE_DEPENDS "ringside (= ${PROJECT_VERSION})")
include(CPack)

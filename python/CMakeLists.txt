# The package is laid out as an installation is, with its extension module in lib/ beside the plug-ins.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

ringside_sources(sources native)
nanobind_add_module(ringside_python NB_SUPPRESS_WARNINGS ${sources})
ringside_unity_build(ringside_python)
set_target_properties(ringside_python PROPERTIES OUTPUT_NAME native)
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(ringside_python PRIVATE ringside_train ringside_script)
target_link_options(ringside_python PRIVATE LINKER:--exclude-libs,ALL)
add_dependencies(ringside_python ringside_cli)

if(NOT SKBUILD)
  # So that PYTHONPATH=build/python finds the package.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/ringside)
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ringside ringside/*.py)
  file(REMOVE_RECURSE ${package})
  file(MAKE_DIRECTORY ${package})
  foreach(module IN LISTS modules)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ringside/${module} ${package}/${module} SYMBOLIC)
  endforeach()
  foreach(folder IN ITEMS bin lib)
    file(CREATE_LINK ${PROJECT_BINARY_DIR}/${folder} ${package}/${folder} SYMBOLIC)
  endforeach()
  return()
endif()

# A process must hold one copy of each of NVIDIA's libraries, and PyTorch's wheels put theirs beside this package.
foreach(folder IN ITEMS cu13 cuda_runtime cublas nccl)
  list(APPEND beside_torch $ORIGIN/../../nvidia/${folder}/lib)
endforeach()
foreach(plugin IN ITEMS ringside_cuda ringside_nccl)
  if(TARGET ${plugin})
    set_target_properties(${plugin} PROPERTIES INSTALL_RPATH "${beside_torch}")
  endif()
endforeach()
set_target_properties(ringside_python ringside_cli ringside_worker ${plugins} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS ringside_python ${plugins} LIBRARY DESTINATION ringside/lib)
install(TARGETS ringside_cli RUNTIME DESTINATION ringside/bin)
install(TARGETS ringside_worker RUNTIME DESTINATION ringside/libexec)

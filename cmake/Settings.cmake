# How everything is compiled, and where it goes.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

find_program(CCACHE ccache)
if(CCACHE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()

set(flags -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor -fno-semantic-interposition
  -fvisibility-inlines-hidden -ffunction-sections)
if(RINGSIDE_WERROR)
  list(APPEND flags -Werror)
endif()
if(RINGSIDE_SANITIZE)
  list(APPEND flags -fsanitize=${RINGSIDE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${RINGSIDE_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
# Each program and plug-in keeps only the code, and loads only the libraries, that it uses.
add_link_options(LINKER:--gc-sections LINKER:--as-needed)

# PyTorch's wheels export their own std::filesystem, whose remove_all crashes, and checkpoints are pruned with that. So
# a program must find the system's first. CMake puts link options ahead of all libraries.
set(system_library_first -Wl,--push-state,--no-as-needed,-lstdc++,--pop-state)

# The sources directly inside each of these folders.
function(ringside_sources result)
  set(patterns)
  foreach(folder IN LISTS ARGN)
    list(APPEND patterns ${folder}/*.cpp ${folder}/*.cu)
  endforeach()
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# ringside_library(NAME [FOLDERS subfolders...] [USES names...] [LINKS libraries...])
# Makes the static library ringside_NAME from the calling folder, whose code is in the namespace ringside::NAME.
function(ringside_library name)
  cmake_parse_arguments(library "" "" "FOLDERS;USES;LINKS" ${ARGN})
  ringside_sources(sources . ${library_FOLDERS})
  add_library(ringside_${name} STATIC ${sources})
  set_target_properties(ringside_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  ringside_unity_build(ringside_${name})
  list(TRANSFORM library_USES PREPEND ringside_)
  target_link_libraries(ringside_${name} PUBLIC ringside_internal ${library_USES} PRIVATE ${library_LINKS})
endfunction()

# ringside_plugin(NAME FOLDER [USES names...] [LINKS libraries...])
# Makes libringside_NAME.so, which platform/base/plugin.hpp loads. It exports only its entry.
function(ringside_plugin name folder)
  cmake_parse_arguments(plugin "" "" "USES;LINKS" ${ARGN})
  ringside_sources(sources ${folder})
  add_library(ringside_${name} MODULE ${sources})
  ringside_unity_build(ringside_${name})
  list(TRANSFORM plugin_USES PREPEND ringside_)
  target_link_libraries(ringside_${name} PRIVATE ${plugin_USES} ${plugin_LINKS})
  ringside_exports(ringside_${name} ${PROJECT_SOURCE_DIR}/cmake/plugin.map)
  set_property(GLOBAL APPEND PROPERTY ringside_plugins ringside_${name})
endfunction()

# Has a shared library export only what a linker script lists.
function(ringside_exports target script)
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script})
  if(NOT RINGSIDE_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

# ringside_unity_build(TARGET...)
# Compiles each folder's files as one, which takes a third of the time: most of it goes to libraries' headers.
function(ringside_unity_build)
  foreach(target IN LISTS ARGN)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ${RINGSIDE_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
    get_target_property(sources ${target} SOURCES)
    foreach(source IN LISTS sources)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME folder)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP "all_${folder}")
    endforeach()
  endforeach()
endfunction()

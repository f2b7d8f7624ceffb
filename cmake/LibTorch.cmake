# Finds LibTorch, and gives the target `torch`. LibTorch's own package script is only read, not run: it needs a whole
# CUDA toolkit, links the toolkit's libraries in place of those that came with it, and resets the CUDA architectures.
#
# Sets RINGSIDE_HAS_TORCH, Torch_VERSION and torch_root, and for a LibTorch with CUDA, torch_cuda_major.

set(RINGSIDE_HAS_TORCH OFF)
if(NOT RINGSIDE_TORCH)
  return()
endif()

find_path(Torch_DIR TorchConfig.cmake HINTS ${Torch_ROOT} ENV Torch_DIR ENV Torch_ROOT
  PATHS ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH ${CMAKE_SYSTEM_PREFIX_PATH} PATH_SUFFIXES share/cmake/Torch Torch)
if(NOT EXISTS "${Torch_DIR}/TorchConfig.cmake")
  message(STATUS "Ringside: no LibTorch (scripts/wheels gets one, or set Torch_DIR), so no ringside::torch, ResNet or GPT")
  return()
endif()

file(STRINGS ${Torch_DIR}/TorchConfigVersion.cmake version_line REGEX "^set\\(PACKAGE_VERSION \"")
string(REGEX MATCH "[0-9]+(\\.[0-9]+)+" Torch_VERSION "${version_line}")
file(STRINGS ${Torch_DIR}/TorchConfig.cmake old_abi REGEX "_GLIBCXX_USE_CXX11_ABI=0")
if(Torch_VERSION VERSION_LESS 2.4 OR old_abi)
  message(WARNING "Ringside needs LibTorch 2.4 or later with the C++11 ABI, which PyTorch's wheels have from 2.7 on. "
    "${Torch_DIR} (${Torch_VERSION}) is not one, so there will be no ringside::torch, ResNet or GPT. "
    "scripts/wheels gets one.")
  return()
endif()

get_filename_component(torch_root ${Torch_DIR}/../../.. ABSOLUTE)
set(torch_libraries)
foreach(name IN ITEMS torch torch_cpu c10 torch_cuda c10_cuda)
  unset(library)
  find_library(library ${name} PATHS ${torch_root} PATH_SUFFIXES lib lib/${CMAKE_LIBRARY_ARCHITECTURE}
    NO_DEFAULT_PATH NO_CACHE)
  if(library)
    list(APPEND torch_libraries ${library})
    cmake_path(GET library PARENT_PATH folder)
    list(APPEND CMAKE_INSTALL_RPATH ${folder})  # CMake would leave out a folder inside the build tree.
  endif()
  if(library AND name STREQUAL "c10_cuda")
    file(STRINGS ${library} runtime REGEX "^libcudart.*\\.so\\.[0-9]+" LIMIT_COUNT 1)
    string(REGEX REPLACE ".*\\.so\\.([0-9]+).*" "\\1" torch_cuda_major "${runtime}")
  endif()
endforeach()

# A project that takes Ringside in may have found LibTorch already.
if(NOT TARGET torch)
  add_library(torch INTERFACE IMPORTED)
  target_include_directories(torch INTERFACE ${torch_root}/include ${torch_root}/include/torch/csrc/api/include)
  # The back ends register themselves as they are loaded, whether or not a symbol of theirs is used.
  target_link_libraries(torch INTERFACE -Wl,--push-state,--no-as-needed ${torch_libraries} -Wl,--pop-state)
  target_link_options(torch INTERFACE LINKER:--allow-shlib-undefined)
  file(GLOB_RECURSE macro_headers ${torch_root}/include/c10/macros/cmake_macros.h
    ${torch_root}/include/torch/headeronly/macros/cmake_macros.h)
  foreach(header IN LISTS macro_headers)
    file(STRINGS ${header} uses_glog REGEX "^#define C10_USE_GLOG")
    if(uses_glog)  # As Debian's and conda-forge's builds do.
      find_package(glog REQUIRED HINTS ${torch_root})
      target_link_libraries(torch INTERFACE glog::glog)
    endif()
  endforeach()
endif()

set(RINGSIDE_HAS_TORCH ON)
message(STATUS "Ringside: LibTorch ${Torch_VERSION} at ${torch_root}")

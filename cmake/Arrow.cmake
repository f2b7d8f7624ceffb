# Finds Apache Arrow with Parquet, and gives the target `ringside_libarrow`. Arrow_ROOT may be an installation's prefix,
# or the folder of the pyarrow package, which has headers and libraries but no CMake package.
#
# Sets RINGSIDE_HAS_ARROW and arrow_folder, which holds the libraries.

set(RINGSIDE_HAS_ARROW OFF)
if(NOT RINGSIDE_ARROW)
  return()
endif()

if(SKBUILD AND NOT Arrow_ROOT)
  # Arrow's C++ interface changes with each version. So the pyarrow that is installed, which -I shows, comes before
  # the one that pip has got for the build.
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  foreach(isolation IN ITEMS -I -B)
    if(NOT Arrow_ROOT)
      execute_process(COMMAND ${Python_EXECUTABLE} ${isolation} -c
        "import pyarrow; assert int(pyarrow.__version__.split('.')[0]) >= 21; print(pyarrow.__path__[0])"
        OUTPUT_VARIABLE Arrow_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    endif()
  endforeach()
endif()

find_path(arrow_headers parquet/arrow/reader.h HINTS ${Arrow_ROOT} ENV Arrow_ROOT PATH_SUFFIXES include NO_CACHE)
if(NOT arrow_headers)
  message(STATUS "Ringside: no Apache Arrow (scripts/arrow gets it, or set Arrow_ROOT), so no Parquet or s3://")
  return()
endif()

file(STRINGS ${arrow_headers}/arrow/util/config.h version_line REGEX "^#define ARROW_SO_VERSION")
string(REGEX MATCH "[0-9]+" arrow_so_version "${version_line}")
if(arrow_so_version LESS 2100)
  message(WARNING "Ringside needs Apache Arrow 21 or later, and ${arrow_headers} is older, so there will be no Parquet "
    "or s3://. scripts/arrow gets one.")
  return()
endif()

add_library(ringside_libarrow INTERFACE IMPORTED)
target_include_directories(ringside_libarrow INTERFACE ${arrow_headers})
foreach(name IN ITEMS arrow_s3 parquet arrow)  # Older versions have S3 in the last.
  unset(library)
  find_library(library lib${name}.so.${arrow_so_version} PATHS ${arrow_headers}/..
    PATH_SUFFIXES . lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE} NO_DEFAULT_PATH NO_CACHE)
  if(library)
    target_link_libraries(ringside_libarrow INTERFACE ${library})
    get_filename_component(arrow_folder ${library}/.. ABSOLUTE)
  elseif(NOT name STREQUAL "arrow_s3")
    message(FATAL_ERROR "Ringside: ${arrow_headers} has no lib${name}.so.${arrow_so_version} beside it. Set Arrow_ROOT, "
      "or RINGSIDE_ARROW=OFF.")
  endif()
endforeach()

set(RINGSIDE_HAS_ARROW ON)
message(STATUS "Ringside: Apache Arrow ${arrow_so_version} at ${arrow_folder}")

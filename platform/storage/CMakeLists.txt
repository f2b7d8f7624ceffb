pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip)

ringside_library(storage FOLDERS remote USES base LINKS ZLIB::ZLIB PkgConfig::zip PkgConfig::xxhash)

if(RINGSIDE_HAS_ARROW)
  ringside_plugin(arrow arrow USES storage LINKS ringside_libarrow PkgConfig::xxhash)
  set_property(TARGET ringside_arrow APPEND PROPERTY INSTALL_RPATH ${arrow_folder})
endif()

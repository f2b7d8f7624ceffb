pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip)

ringside_library(storage USES base LINKS ZLIB::ZLIB PkgConfig::zip)

ringside_library(base LINKS PkgConfig::utf8proc PkgConfig::yaml ${CMAKE_DL_LIBS})

find_package(JPEG REQUIRED)  # libjpeg-turbo: others cannot decode a crop.
find_package(PNG REQUIRED)
pkg_check_modules(webp REQUIRED IMPORTED_TARGET libwebp)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)

ringside_library(pipeline FOLDERS formats image inventory loader tables USES storage device
  LINKS ZLIB::ZLIB PkgConfig::xxhash JPEG::JPEG PNG::PNG PkgConfig::webp PkgConfig::exif PkgConfig::highway)
set_source_files_properties(image/resize.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # Highway includes it in itself.

pkg_check_modules(magick IMPORTED_TARGET GraphicsMagick>=1.3.35)
if(magick_FOUND)
  ringside_plugin(magick image/magick USES pipeline LINKS PkgConfig::magick -l:libgomp.so.1)
else()
  message(STATUS "Ringside: no GraphicsMagick, so BMP, GIF, TIFF and PPM images cannot be read")
endif()

find_package(JPEG REQUIRED)  # libjpeg-turbo: others cannot decode a crop.
find_package(PNG REQUIRED)
pkg_check_modules(webp REQUIRED IMPORTED_TARGET libwebp)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy>=1.0.3)

ringside_layer(ringside_pipeline
  dataset.cpp file_bytes.cpp file_set.cpp mapped_file.cpp open.cpp
  loader.cpp prefetcher.cpp read_ahead.cpp sample_reader.cpp sampler.cpp
  formats/arrays.cpp formats/cifar.cpp formats/idx_dataset.cpp formats/image_folder.cpp formats/json_lines.cpp
  formats/npy.cpp formats/npz.cpp formats/shard_fields.cpp formats/shards.cpp formats/synthetic.cpp formats/tar.cpp
  formats/token_files.cpp formats/tokens.cpp formats/webdataset.cpp
  image/codecs.cpp image/exif.cpp image/geometry.cpp image/image_dataset.cpp image/jpeg.cpp image/picture.cpp
  image/png.cpp image/renderer.cpp image/resize.cpp image/transform.cpp
  inventory/file_choice.cpp inventory/file_kinds.cpp inventory/folder_choice.cpp inventory/format_choice.cpp
  inventory/inventory.cpp inventory/listing.cpp inventory/pairs.cpp inventory/patterns.cpp inventory/set_names.cpp
  inventory/test_sets.cpp
  tools/check.cpp tools/dump.cpp tools/loader_bench.cpp
  USES ringside_device
  LINKS ZLIB::ZLIB PkgConfig::xxhash PkgConfig::zip JPEG::JPEG PNG::PNG PkgConfig::webp PkgConfig::exif
    PkgConfig::highway)
set_source_files_properties(image/resize.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # Highway includes it in itself.

pkg_check_modules(magick IMPORTED_TARGET GraphicsMagick>=1.3.35)
if(magick_FOUND)
  ringside_layer(ringside_magick image/magick/plugin.cpp LINKS ringside_pipeline PkgConfig::magick -l:libgomp.so.1)
else()
  message(STATUS "Ringside: no GraphicsMagick, so BMP, GIF, TIFF and PPM images cannot be read")
endif()

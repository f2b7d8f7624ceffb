find_package(JPEG REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
ringside_suite(pipeline_tests unit ${sources})
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP all_pipeline)  # One unit, as in unit_tests.
target_link_libraries(pipeline_tests PRIVATE ringside_data PkgConfig::highway ZLIB::ZLIB JPEG::JPEG)
add_dependencies(pipeline_tests ringside_cli)

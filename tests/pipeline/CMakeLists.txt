file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
ringside_suite(pipeline_tests unit ${sources})
target_link_libraries(pipeline_tests PRIVATE ringside_data PkgConfig::highway ZLIB::ZLIB)
add_dependencies(pipeline_tests ringside_cli)

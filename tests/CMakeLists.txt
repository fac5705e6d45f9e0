find_package(GTest REQUIRED)

headrace_sources(sources unit/formats)
add_executable(formats-tests ${sources})
target_link_libraries(formats-tests PRIVATE headrace_formats GTest::gtest_main)

find_package(GTest REQUIRED)

function(headrace_unit_tests name library)
  headrace_sources(sources unit/${name})
  add_executable(${name}-tests ${sources})
  target_compile_options(${name}-tests PRIVATE -O0)
  headrace_compile_together(${name}-tests)
  target_link_libraries(${name}-tests PRIVATE ${library} GTest::gtest_main)
endfunction()

headrace_unit_tests(formats headrace_formats)
headrace_unit_tests(runtime headrace_runtime)
target_link_libraries(runtime-tests PRIVATE headrace_scripts)

configure_file(lit/lit.cfg.py.in lit/lit.cfg.py @ONLY)

add_subdirectory(c)
add_subdirectory(sanitized EXCLUDE_FROM_ALL)

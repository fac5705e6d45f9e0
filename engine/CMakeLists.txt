headrace_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
headrace_api_library(headrace ${sources})
target_link_libraries(headrace PRIVATE headrace_compiler)
target_precompile_headers(headrace REUSE_FROM headrace_core)

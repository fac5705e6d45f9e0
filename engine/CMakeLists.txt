headrace_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(headrace_engine OBJECT ${sources})
target_link_libraries(headrace_engine PUBLIC headrace_compiler)
target_precompile_headers(headrace_engine REUSE_FROM headrace_core)

headrace_api_library(headrace)
target_link_libraries(headrace PRIVATE headrace_engine headrace_compiler)

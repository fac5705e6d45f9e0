headrace_sources(sources formats)
add_library(headrace_formats STATIC ${sources})
headrace_export_headers(headrace_formats)
target_link_libraries(headrace_formats PUBLIC headrace_core)

add_subdirectory(headrace)
add_subdirectory(headrace-opt)

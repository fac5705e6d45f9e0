# tests/python/test_examples.py runs both: one on a SavedModel, the other on its .hrx file.
foreach(library headrace headrace-runtime)
  add_executable(c-api-${library} Api.c)
  set_target_properties(c-api-${library} PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF)
  target_compile_options(c-api-${library} PRIVATE -pedantic-errors)
  target_link_libraries(c-api-${library} PRIVATE ${library})
endforeach()

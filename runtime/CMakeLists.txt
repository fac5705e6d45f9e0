find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Snappy REQUIRED)
find_package(Threads REQUIRED)
find_library(ISAL_LIBRARY isal REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
find_program(FLATC flatc REQUIRED)

headrace_sources(sources core checkpoint)
add_library(headrace_core STATIC ${sources})
headrace_export_headers(headrace_core)
target_link_libraries(headrace_core PUBLIC fmt::fmt Threads::Threads
                                    PRIVATE Snappy::snappy ${ISAL_LIBRARY} ${XXHASH_LIBRARY})
target_precompile_headers(headrace_core PRIVATE Precompiled.h)

set(schema ${CMAKE_CURRENT_SOURCE_DIR}/program/Program.fbs)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/Program_generated.h
  COMMAND ${FLATC} --cpp --cpp-std c++17 --gen-object-api --no-warnings -o ${generated} ${schema}
  DEPENDS ${schema})

headrace_sources(sources evaluator host program executor model)
# Not an archive, from which the linker would leave out the files that only add host kernels.
add_library(headrace_runtime OBJECT ${sources} ${generated}/Program_generated.h)
target_include_directories(headrace_runtime SYSTEM PUBLIC ${generated})
target_precompile_headers(headrace_runtime REUSE_FROM headrace_core)
target_link_libraries(headrace_runtime PUBLIC headrace_core ${CMAKE_DL_LIBS})

headrace_sources(sources api)
add_library(headrace_api OBJECT ${sources})
target_include_directories(headrace_api PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(headrace_api PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
target_precompile_headers(headrace_api REUSE_FROM headrace_core)
target_link_libraries(headrace_api PRIVATE headrace_runtime nlohmann_json::nlohmann_json)

headrace_api_library(headrace-runtime OpenModel.cpp)

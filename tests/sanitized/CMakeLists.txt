# Programs that run under sanitizers. Each compiles again only the files that it is about, and takes
# the rest from the ordinary build.

# `patterns` are globs from the project's root.
function(headrace_sanitized_parts name sanitizers patterns)
  list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name}_parts OBJECT ${sources})
  set_target_properties(${name}_parts PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_precompile_headers(${name}_parts PRIVATE ${PROJECT_SOURCE_DIR}/runtime/Precompiled.h)
  headrace_compile_together(${name}_parts)
  target_compile_options(${name}_parts PUBLIC -O1 -gline-tables-only -fsanitize=${sanitizers}
                                              -fno-sanitize-recover=all)
  target_include_directories(${name}_parts PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(${name}_parts SYSTEM PUBLIC
                             $<TARGET_PROPERTY:headrace_driver,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_definitions(${name}_parts PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${name}_parts PUBLIC headrace_formats headrace_runtime_archive headrace_json)
  target_link_options(${name}_parts INTERFACE -fsanitize=${sanitizers})
endfunction()

# The first definition of a symbol wins, so the sanitized ones come first. That goes for inline
# functions too: ThreadSanitizer reports a false race if it does not see a shared_ptr's release.
function(headrace_sanitized name own parts)
  add_library(${name}_own OBJECT ${own})
  target_link_libraries(${name}_own PRIVATE ${parts} ${ARGN} headrace_api headrace_runtime)
  add_executable(${name} $<TARGET_OBJECTS:${name}_own> $<TARGET_OBJECTS:${parts}>)
  target_link_options(${name} PRIVATE -Wl,--allow-multiple-definition)
  target_link_libraries(${name} PRIVATE ${parts} ${ARGN} headrace_api headrace_runtime)
endfunction()

set(parsers
    compiler/frontend/stablehlo/bytecode/*.cpp
    compiler/graphdef/*.cpp compiler/frontend/tensorflow/formats/*.cpp
    compiler/frontend/tensorflow/placement/ShardingSpecs.cpp runtime/OpenModel.cpp
    runtime/checkpoint/*.cpp runtime/core/Mesh.cpp runtime/core/Tensor.cpp
    runtime/host/Examples.cpp runtime/host/Feature[sL]*.cpp runtime/host/Rows.cpp
    runtime/host/Table*.cpp runtime/model/ProgramModel.cpp runtime/model/StoredState.cpp
    runtime/program/Constants.cpp runtime/program/Program*.cpp npy/Np*.cpp npy/OwnedTensor.cpp
    npy/Text.cpp json/*.cpp)
list(APPEND parsers runtime/host/forests/*.cpp runtime/host/text/*.cpp)
headrace_sanitized_parts(fuzz-parsers fuzzer,address,undefined "${parsers}")
headrace_sanitized(fuzz-parsers "FuzzParsers.cpp;FuzzInputs.cpp" fuzz-parsers_parts headrace_mlir)
target_sources(fuzz-parsers PRIVATE FuzzCompanions.cpp)
target_link_libraries(fuzz-parsers PRIVATE ${ICU_LIBRARY} ${SENTENCEPIECE_LIBRARY} ${RE2_LIBRARY} z)
target_compile_definitions(fuzz-parsers_parts PUBLIC FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
# FlatBuffers' verifier lets a vector of 64-bit numbers lie on a 4-byte boundary, where both of our
# instruction sets can read it.
set_source_files_properties(${PROJECT_SOURCE_DIR}/runtime/program/ProgramFile.cpp
                            PROPERTIES COMPILE_OPTIONS -fno-sanitize=alignment)

set(shared_state
    compiler/driver/OpenModelFiles.cpp compiler/frontend/tensorflow/TensorFlowFiles.cpp
    engine/*.cpp runtime/api/Api.cpp runtime/api/State.cpp runtime/core/*.cpp
    runtime/executor/*.cpp runtime/host/Host.cpp runtime/host/Lookups.cpp runtime/host/Table*.cpp
    runtime/mesh/Collectives.cpp runtime/mesh/Team.cpp runtime/model/*.cpp
    runtime/program/Constants.cpp)
headrace_sanitized_parts(threaded thread "${shared_state}")
headrace_sanitized(stress-sanitized ../c/Stress.cpp threaded_parts headrace_engine headrace_compiler)
headrace_sanitized(soak-sanitized ../c/Soak.cpp threaded_parts headrace_engine headrace_compiler)

add_custom_target(sanitized DEPENDS fuzz-parsers stress-sanitized soak-sanitized)

# The server is built on the C API alone, so its fuzzer needs none of the parts above.
if(TARGET headrace-serve)
  set(requests server/core/*.cpp server/protocol/*.cpp server/net/HttpParser.cpp json/*.cpp
               npy/OwnedTensor.cpp npy/Text.cpp)
  list(TRANSFORM requests PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB requests CONFIGURE_DEPENDS ${requests})
  add_executable(fuzz-requests FuzzRequests.cpp ${requests})
  headrace_compile_together(fuzz-requests)
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(fuzz-requests PRIVATE -O1 -gline-tables-only ${sanitizers})
  target_link_options(fuzz-requests PRIVATE ${sanitizers})
  target_link_libraries(fuzz-requests PRIVATE headrace_serving)
  add_dependencies(sanitized fuzz-requests)
endif()

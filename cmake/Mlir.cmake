# MLIR lies in LLVM's folders. Its own CMake package also demands its shared library and its tools.
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/llvm)
find_program(MLIR_TBLGEN mlir-tblgen PATHS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)

# MLIR, LLVM and lld are linked statically and hidden: TensorFlow, JAX and PyTorch each bring
# their own, and may share the process. MLIR's own targets would pull in the shared libLLVM.
file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
list(FILTER archives EXCLUDE REGEX "Test|CAPI|Fuzz")
add_library(headrace_mlir INTERFACE)
target_link_libraries(headrace_mlir INTERFACE
  ${LLVM_LIBRARY_DIR}/liblldELF.a ${LLVM_LIBRARY_DIR}/liblldCommon.a ${archives} z zstd)

# Generates `output` from the TableGen file `source`, for `target` and its users to include.
function(headrace_tablegen target source output)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated/${target})
  list(TRANSFORM LLVM_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${folder}/${output}
    COMMAND ${MLIR_TBLGEN} ${ARGN} ${includes} -I${PROJECT_SOURCE_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} --write-if-changed -o ${folder}/${output}
            -d ${folder}/${output}.d
    DEPENDS ${source}
    DEPFILE ${folder}/${output}.d)
  # As a target of its own, it need not wait for the layers below to be compiled.
  add_custom_target(generate-${output} DEPENDS ${folder}/${output})
  add_dependencies(${target} generate-${output})
  target_include_directories(${target} SYSTEM PUBLIC ${folder})
endfunction()

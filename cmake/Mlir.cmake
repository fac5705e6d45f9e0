find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)

# MLIR, LLVM and lld are linked statically and hidden: TensorFlow, JAX and PyTorch each bring
# their own, and may share the process. MLIR's own targets would pull in the shared libLLVM.
file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
list(FILTER archives EXCLUDE REGEX "Test|CAPI|Fuzz")
add_library(headrace_mlir INTERFACE)
target_link_libraries(headrace_mlir INTERFACE
  ${LLVM_LIBRARY_DIR}/liblldELF.a ${LLVM_LIBRARY_DIR}/liblldCommon.a ${archives} z zstd)

# Generates `output` from the TableGen file `source`, and adds it to HEADRACE_TABLEGEN_OUTPUTS.
function(headrace_tablegen source output)
  set(path ${CMAKE_CURRENT_BINARY_DIR}/generated/${output})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(
    OUTPUT ${path}
    COMMAND mlir-tblgen ${ARGN} ${includes} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
            --write-if-changed -o ${path}
    DEPENDS ${source})
  set(HEADRACE_TABLEGEN_OUTPUTS ${HEADRACE_TABLEGEN_OUTPUTS} ${path} PARENT_SCOPE)
endfunction()

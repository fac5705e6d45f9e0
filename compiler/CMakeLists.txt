headrace_sources(sources formats)
add_library(headrace_formats STATIC ${sources})
headrace_export_headers(headrace_formats)
target_precompile_headers(headrace_formats REUSE_FROM headrace_core)
target_link_libraries(headrace_formats PUBLIC headrace_core)

include(${PROJECT_SOURCE_DIR}/cmake/Mlir.cmake)

headrace_tablegen(dialect/Hr.td HrDialect.h.inc -gen-dialect-decls -dialect=hr)
headrace_tablegen(dialect/Hr.td HrDialect.cpp.inc -gen-dialect-defs -dialect=hr)
headrace_tablegen(dialect/Hr.td HrInterfaces.h.inc -gen-op-interface-decls)
headrace_tablegen(dialect/Hr.td HrInterfaces.cpp.inc -gen-op-interface-defs)
headrace_tablegen(dialect/Hr.td HrOps.h.inc -gen-op-decls)
headrace_tablegen(dialect/Hr.td HrOps.cpp.inc -gen-op-defs)
headrace_tablegen(dialect/Tf.td TfDialect.h.inc -gen-dialect-decls -dialect=tf)
headrace_tablegen(dialect/Tf.td TfDialect.cpp.inc -gen-dialect-defs -dialect=tf)
headrace_tablegen(dialect/Tf.td TfTypeDialect.h.inc -gen-dialect-decls -dialect=tf_type)
headrace_tablegen(dialect/Tf.td TfTypeDialect.cpp.inc -gen-dialect-defs -dialect=tf_type)
headrace_tablegen(dialect/Tf.td TfDeviceDialect.h.inc -gen-dialect-decls -dialect=tf_device)
headrace_tablegen(dialect/Tf.td TfDeviceDialect.cpp.inc -gen-dialect-defs -dialect=tf_device)
headrace_tablegen(dialect/Tf.td TfTypes.h.inc -gen-typedef-decls -typedefs-dialect=tf_type)
headrace_tablegen(dialect/Tf.td TfTypes.cpp.inc -gen-typedef-defs -typedefs-dialect=tf_type)
headrace_tablegen(dialect/Tf.td TfAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=tf_type)
headrace_tablegen(dialect/Tf.td TfAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=tf_type)
headrace_tablegen(dialect/Tf.td TfOps.h.inc -gen-op-decls)
headrace_tablegen(dialect/Tf.td TfOps.cpp.inc -gen-op-defs)
headrace_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name=Headrace)

set(backends ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM backends X86 AArch64)
list(TRANSFORM backends REPLACE ".+" "HR_LEAVE_OUT(\\0)\n")
list(JOIN backends "" backends)
file(CONFIGURE OUTPUT generated/OtherBackends.inc CONTENT "${backends}")

headrace_sources(sources ${CMAKE_CURRENT_SOURCE_DIR} dialect builder ops ops/host import graph graph/*
                 shard place place/* codegen codegen/* export export/*)
# Not an archive, from which the linker would leave out the files that only add ops to the table.
add_library(headrace_compiler OBJECT ${sources} ${HEADRACE_TABLEGEN_OUTPUTS})
target_include_directories(headrace_compiler SYSTEM PUBLIC
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${CMAKE_CURRENT_BINARY_DIR}/generated)
# The time goes in MLIR and LLVM, which are optimized already; -O1 builds these files faster.
target_compile_options(headrace_compiler PRIVATE $<$<CONFIG:Release>:-O1>)
target_precompile_headers(headrace_compiler PRIVATE Precompiled.h)
target_link_libraries(headrace_compiler PUBLIC headrace_formats headrace_runtime headrace_mlir)

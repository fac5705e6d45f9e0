# The compiler's layers, from the bottom up. Each can include only those that it links.

include(${PROJECT_SOURCE_DIR}/cmake/Mlir.cmake)

# The files of the layers that libheadrace calls without loading the compiler.
set(without_mlir backend/cpu/TargetNames.cpp driver/OpenModelFiles.cpp
                 frontend/tensorflow/TensorFlowFiles.cpp frontend/tensorflow/import/Weights.cpp
                 transforms/precision/Calibration.cpp)
list(TRANSFORM without_mlir PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)

# A library that needs no MLIR, of the sources in `folder`.
function(headrace_plain_layer target folder)
  headrace_sources(sources ${folder})
  add_library(${target} STATIC ${sources})
  headrace_export_headers(${target} FOLDER ${folder})
  target_precompile_headers(${target} REUSE_FROM headrace_core)
  headrace_compile_together(${target})
  target_link_libraries(${target} PUBLIC ${ARGN})
endfunction()

# A layer of the sources in `folder` and its `SUBFOLDERS`, on top of the layers that it `USES`.
# `PASSES` names those of its Passes.td.
function(headrace_layer target folder)
  cmake_parse_arguments(arg FILES PASSES "SUBFOLDERS;USES" ${ARGN})
  list(TRANSFORM arg_SUBFOLDERS PREPEND ${folder}/)
  headrace_sources(sources ${folder} ${arg_SUBFOLDERS})
  list(REMOVE_ITEM sources ${without_mlir})
  # Not an archive, from which the linker would leave out the files that only add ops to the table.
  add_library(${target} OBJECT ${sources})
  if(arg_FILES)
    headrace_export_headers(${target} FOLDER ${folder} FILES)
  else()
    headrace_export_headers(${target} FOLDER ${folder})
  endif()
  # The time goes in MLIR and LLVM, which are optimized already; -O1 builds these files faster.
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  if(target STREQUAL headrace_ir)
    target_precompile_headers(${target} PRIVATE ir/Precompiled.h)
  else()
    target_precompile_headers(${target} REUSE_FROM headrace_ir)
  endif()
  headrace_compile_together(${target})
  target_link_libraries(${target} PUBLIC ${arg_USES})
  if(arg_PASSES)
    headrace_tablegen(${target} ${folder}/Passes.td ${arg_PASSES}Passes.h.inc -gen-pass-decls
                      -name=${arg_PASSES})
  endif()
  target_sources(headrace_compiler INTERFACE $<TARGET_OBJECTS:${target}>)
endfunction()

# Has the objects of every layer, for the libraries and the tools that hold the whole compiler.
add_library(headrace_compiler INTERFACE)

headrace_layer(headrace_ir ir SUBFOLDERS builder USES headrace_runtime headrace_mlir)
target_include_directories(headrace_ir SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
headrace_tablegen(headrace_ir ir/Hr.td HrDialect.h.inc -gen-dialect-decls -dialect=hr)
headrace_tablegen(headrace_ir ir/Hr.td HrDialect.cpp.inc -gen-dialect-defs -dialect=hr)
headrace_tablegen(headrace_ir ir/Hr.td HrEnums.h.inc -gen-enum-decls)
headrace_tablegen(headrace_ir ir/Hr.td HrEnums.cpp.inc -gen-enum-defs)
headrace_tablegen(headrace_ir ir/Hr.td HrAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=hr)
headrace_tablegen(headrace_ir ir/Hr.td HrAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=hr)
headrace_tablegen(headrace_ir ir/Interfaces.td HrInterfaces.h.inc -gen-op-interface-decls)
headrace_tablegen(headrace_ir ir/Interfaces.td HrInterfaces.cpp.inc -gen-op-interface-defs)
headrace_tablegen(headrace_ir ir/Hr.td HrOps.h.inc -gen-op-decls)
headrace_tablegen(headrace_ir ir/Hr.td HrOps.cpp.inc -gen-op-defs)
headrace_tablegen(headrace_ir ir/Hr.td HrTypes.h.inc -gen-typedef-decls -typedefs-dialect=hr)
headrace_tablegen(headrace_ir ir/Hr.td HrTypes.cpp.inc -gen-typedef-defs -typedefs-dialect=hr)
headrace_tablegen(headrace_ir ir/ElementTypes.td TfTypeDialect.h.inc -gen-dialect-decls)
headrace_tablegen(headrace_ir ir/ElementTypes.td TfTypeDialect.cpp.inc -gen-dialect-defs)
headrace_tablegen(headrace_ir ir/ElementTypes.td TfTypes.h.inc -gen-typedef-decls)
headrace_tablegen(headrace_ir ir/ElementTypes.td TfTypes.cpp.inc -gen-typedef-defs)
headrace_tablegen(headrace_ir ir/ElementTypes.td TfAttrs.h.inc -gen-attrdef-decls)
headrace_tablegen(headrace_ir ir/ElementTypes.td TfAttrs.cpp.inc -gen-attrdef-defs)

headrace_plain_layer(headrace_graphdef graphdef headrace_core)

headrace_layer(headrace_transforms transforms SUBFOLDERS * PASSES Transform USES headrace_ir)
headrace_layer(headrace_shard shard PASSES Shard USES headrace_transforms)

headrace_layer(headrace_cpu backend/cpu SUBFOLDERS * PASSES Cpu USES headrace_shard)
set(backends ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM backends X86 AArch64)
list(TRANSFORM backends REPLACE ".+" "HR_LEAVE_OUT(\\0)\n")
list(JOIN backends "" backends)
file(CONFIGURE OUTPUT generated/headrace_cpu/OtherBackends.inc CONTENT "${backends}")

headrace_layer(headrace_export backend/export USES headrace_cpu)
headrace_layer(headrace_stablehlo backend/stablehlo SUBFOLDERS offload PASSES StableHlo
               USES headrace_export)
headrace_layer(headrace_tensorflow_export backend/tensorflow USES headrace_export headrace_graphdef)

headrace_layer(headrace_frontend frontend FILES USES headrace_transforms)
headrace_plain_layer(headrace_vhlo frontend/stablehlo/bytecode headrace_core)
headrace_layer(headrace_xla frontend/stablehlo SUBFOLDERS operations USES headrace_frontend headrace_vhlo)
headrace_plain_layer(headrace_formats frontend/tensorflow/formats headrace_graphdef)
headrace_layer(headrace_tensorflow frontend/tensorflow PASSES TensorFlow
               SUBFOLDERS dialect import ops ops/host flatten datasets placement split
               USES headrace_xla headrace_formats)
set(tf frontend/tensorflow/dialect/Tf.td)
headrace_tablegen(headrace_tensorflow ${tf} TfDialect.h.inc -gen-dialect-decls -dialect=tf)
headrace_tablegen(headrace_tensorflow ${tf} TfDialect.cpp.inc -gen-dialect-defs -dialect=tf)
headrace_tablegen(headrace_tensorflow ${tf} TfDeviceDialect.h.inc -gen-dialect-decls
                  -dialect=tf_device)
headrace_tablegen(headrace_tensorflow ${tf} TfDeviceDialect.cpp.inc -gen-dialect-defs
                  -dialect=tf_device)
headrace_tablegen(headrace_tensorflow ${tf} TfOps.h.inc -gen-op-decls)
headrace_tablegen(headrace_tensorflow ${tf} TfOps.cpp.inc -gen-op-defs)

headrace_layer(headrace_driver driver USES headrace_tensorflow headrace_stablehlo
                                           headrace_tensorflow_export)

add_library(headrace_without_mlir STATIC ${without_mlir})
target_precompile_headers(headrace_without_mlir REUSE_FROM headrace_core)
target_link_libraries(headrace_without_mlir PUBLIC headrace_driver)
target_link_libraries(headrace_compiler INTERFACE headrace_without_mlir)

# A compile may be under way when the process exits or the library is closed; see CompileThreads.h.
add_library(headrace_lasting INTERFACE)
target_sources(headrace_lasting INTERFACE module/KeepStatics.cpp)
target_link_options(headrace_lasting INTERFACE -Wl,--wrap=__cxa_atexit,-z,nodelete)

headrace_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(headrace_engine OBJECT ${sources})
target_link_libraries(headrace_engine PUBLIC headrace_driver headrace_npy INTERFACE headrace_lasting)
target_precompile_headers(headrace_engine REUSE_FROM headrace_core)
headrace_compile_together(headrace_engine)

# The compiler, which the library loads when it first needs it; see module/Module.h.
add_library(headrace-compiler MODULE module/Module.cpp)
headrace_export_api_only(headrace-compiler)
target_link_libraries(headrace-compiler PRIVATE headrace_compiler headrace_runtime_archive
                                                headrace_lasting)
# With the initializers side by side, loading it touches few of its pages.
target_link_options(headrace-compiler PRIVATE -Wl,-z,keep-text-section-prefix)

add_custom_command(
  OUTPUT ModuleBuildId.inc
  COMMAND ${CMAKE_COMMAND} -DREADELF=${CMAKE_READELF} -DMODULE=$<TARGET_FILE:headrace-compiler>
          -DOUTPUT=ModuleBuildId.inc -P ${CMAKE_CURRENT_SOURCE_DIR}/module/BuildId.cmake
  DEPENDS headrace-compiler module/BuildId.cmake)

headrace_api_library(headrace module/Loader.cpp ${CMAKE_CURRENT_BINARY_DIR}/ModuleBuildId.inc)
target_include_directories(headrace PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(headrace PRIVATE headrace_engine headrace_without_mlir)

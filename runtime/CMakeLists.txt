find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
# Debian's CMake package for Snappy has absolute paths, which are wrong in a sysroot.
find_library(SNAPPY_LIBRARY snappy REQUIRED)
find_library(ISAL_LIBRARY isal REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
find_library(FARMHASH_LIBRARY farmhash REQUIRED)
find_program(FLATC flatc REQUIRED)

headrace_sources(sources core checkpoint)
add_library(headrace_core STATIC ${sources})
headrace_export_headers(headrace_core)
target_link_libraries(headrace_core PUBLIC fmt::fmt Threads::Threads
                                    PRIVATE ${SNAPPY_LIBRARY} ${ISAL_LIBRARY} ${XXHASH_LIBRARY})
target_precompile_headers(headrace_core PRIVATE Precompiled.h)

set(schema ${CMAKE_CURRENT_SOURCE_DIR}/program/Program.fbs)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/Program_generated.h
  COMMAND ${FLATC} --cpp --cpp-std c++17 --gen-object-api --no-warnings -o ${generated} ${schema}
  DEPENDS ${schema})

# The PJRT header comes with the Python package xla-cpu-pjrt.
if(HEADRACE_PYTHON)
  execute_process(COMMAND ${HEADRACE_PYTHON} -c "import sys; print(*sys.path, sep=';')"
                  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE packages
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_path(PJRT_INCLUDE_DIR pjrt_c_api.h HINTS ${packages}
          PATH_SUFFIXES xla_plugins/xla_cpu_pjrt/include)
if(PJRT_INCLUDE_DIR)
  headrace_sources(pjrt device/pjrt)
  set_source_files_properties(${pjrt} PROPERTIES COMPILE_OPTIONS "-isystem;${PJRT_INCLUDE_DIR}")
else()
  message(STATUS "PJRT is left out, since there is no pjrt_c_api.h; `make venv` installs it")
  headrace_sources(pjrt device/absent)
endif()

headrace_sources(sources evaluator host program mesh device executor model)
# Not an archive, from which the linker would leave out the files that only add host kernels.
add_library(headrace_runtime OBJECT ${sources} ${pjrt} ${generated}/Program_generated.h)
target_include_directories(headrace_runtime SYSTEM PUBLIC ${generated})
target_precompile_headers(headrace_runtime REUSE_FROM headrace_core)
target_link_libraries(headrace_runtime PUBLIC headrace_core ${CMAKE_DL_LIBS} ${FARMHASH_LIBRARY})

# The host kernels that need large libraries, which `host::makeKernel` loads on demand. From an
# archive, the module takes only the parts of the runtime that it calls.
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(GIF REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_library(WEBP_LIBRARY webp REQUIRED)
find_library(WEBP_DEMUX_LIBRARY webpdemux REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)
find_library(RE2_LIBRARY re2 REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
add_library(headrace_runtime_archive STATIC)
target_link_libraries(headrace_runtime_archive PUBLIC headrace_runtime)
headrace_sources(sources host/extras)
add_library(headrace-extras MODULE ${sources})
headrace_export_api_only(headrace-extras)
target_precompile_headers(headrace-extras REUSE_FROM headrace_core)
target_link_libraries(headrace-extras PRIVATE headrace_runtime_archive Eigen3::Eigen GIF::GIF
                      JPEG::JPEG PNG::PNG ${RE2_LIBRARY} ${UTF8PROC_LIBRARY})
target_link_libraries(headrace-extras PRIVATE ZLIB::ZLIB ${ZSTD_LIBRARY} ${WEBP_LIBRARY}
                      ${WEBP_DEMUX_LIBRARY} nlohmann_json::nlohmann_json)
headrace_compile_together(headrace-extras)
# Some parts of Eigen are under the LGPL; this makes it an error to include one.
target_compile_definitions(headrace-extras PRIVATE EIGEN_MPL2_ONLY)

# Decision forests need no large library, but would take the runtime past its size.
headrace_sources(sources host/forests)
add_library(headrace_forests OBJECT ${sources})
target_precompile_headers(headrace_forests REUSE_FROM headrace_core)
headrace_compile_together(headrace_forests)
target_link_libraries(headrace_forests PUBLIC headrace_core ZLIB::ZLIB)
target_link_libraries(headrace-extras PRIVATE headrace_forests)

# The ops of tensorflow_text are a module of their own, since ICU's tables alone are 30 MB.
find_library(ICU_LIBRARY icuuc REQUIRED)
find_library(SENTENCEPIECE_LIBRARY sentencepiece REQUIRED)
headrace_sources(sources host/text)
add_library(headrace-text MODULE ${sources} host/extras/Module.cpp)
headrace_export_api_only(headrace-text)
target_precompile_headers(headrace-text REUSE_FROM headrace_core)
headrace_compile_together(headrace-text)
target_link_libraries(headrace-text PRIVATE headrace_runtime_archive ${ICU_LIBRARY}
                      ${SENTENCEPIECE_LIBRARY} ${RE2_LIBRARY})

# How ranks run collectives as messages. It needs no MPI, so that tests can simulate large jobs.
headrace_sources(sources mesh/scripts)
add_library(headrace_scripts OBJECT ${sources})
target_precompile_headers(headrace_scripts REUSE_FROM headrace_core)
headrace_compile_together(headrace_scripts)
target_link_libraries(headrace_scripts PUBLIC headrace_core)

# The MPI transport, which `World::of` loads under a launcher.
find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  headrace_sources(sources mesh/mpi)
  add_library(headrace-mpi MODULE ${sources})
  headrace_export_api_only(headrace-mpi)
  target_compile_definitions(headrace-mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  headrace_compile_together(headrace-mpi)
  target_link_libraries(headrace-mpi PRIVATE headrace_scripts headrace_runtime_archive MPI::MPI_C)
endif()

headrace_sources(sources api)
add_library(headrace_api OBJECT ${sources})
target_include_directories(headrace_api PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(headrace_api PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
target_precompile_headers(headrace_api REUSE_FROM headrace_core)
headrace_compile_together(headrace_api)
target_link_libraries(headrace_api PRIVATE headrace_runtime nlohmann_json::nlohmann_json)

headrace_api_library(headrace-runtime OpenModel.cpp)
add_dependencies(headrace-runtime headrace-extras headrace-text)
if(MPI_C_FOUND)
  add_dependencies(headrace-runtime headrace-mpi)
endif()

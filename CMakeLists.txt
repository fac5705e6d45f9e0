cmake_minimum_required(VERSION 3.25)
project(headrace VERSION 0.1.0 LANGUAGES C CXX)

option(HEADRACE_COMPILER "Build the compiler; without it, the command runs only .hrx files" ON)
option(HEADRACE_SERVER "With the compiler, build the server, which needs gRPC and Boost" ON)
option(HEADRACE_TESTS "Build the C and C++ tests" OFF)
# scikit-build-core names the interpreter that it builds a wheel for.
set(HEADRACE_PYTHON "${Python_EXECUTABLE}" CACHE FILEPATH "Build the Python package for this interpreter")
set(HEADRACE_OLDER_PYTHONS "" CACHE STRING
    "Also build the Python package for these interpreters, and use the stable ABI for HEADRACE_PYTHON")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# The package is relocatable, and each module lies beside the library that loads it.
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections "SHELL:-Xclang -fno-pch-timestamp")
# Integers wrap around in TensorFlow.
add_compile_options(-fwrapv)
add_link_options(-fuse-ld=lld -Wl,--gc-sections)

include(cmake/Targets.cmake)

add_subdirectory(runtime)
add_subdirectory(npy)
add_subdirectory(json)
if(HEADRACE_COMPILER)
  add_subdirectory(compiler)
  add_subdirectory(engine)
  add_subdirectory(tools/headrace-opt)
  add_subdirectory(examples)
endif()
if(HEADRACE_COMPILER AND HEADRACE_SERVER)
  add_subdirectory(server)
endif()
add_subdirectory(tools/headrace)
if(HEADRACE_PYTHON)
  add_subdirectory(python)
endif()
if(HEADRACE_TESTS)
  add_subdirectory(tests)
endif()

include(cmake/Install.cmake)

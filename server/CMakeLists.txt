# The server is an executable of its own, so that gRPC and protobuf stay out of the libraries, where
# they would meet TensorFlow's copies.

# Boost's headers may come without its CMake package.
if(POLICY CMP0167)
  cmake_policy(SET CMP0167 OLD)
endif()
find_package(Boost 1.81 REQUIRED)
find_package(OpenSSL REQUIRED)
# Only protobuf's own CMake package, which Debian lacks, knows that later versions need Abseil.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_library(ISAL_LIBRARY isal REQUIRED)
# Debian's CMake package for gRPC also demands its code generators, which nothing here needs.
find_package(PkgConfig REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)
find_library(GRPC_REFLECTION_LIBRARY grpc++_reflection REQUIRED)

file(GLOB protos CONFIGURE_DEPENDS proto/*.proto)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/proto)
list(TRANSFORM protos REPLACE ".*/(.*)proto$" "${generated}/\\1pb.cc" OUTPUT_VARIABLE messages)
list(TRANSFORM messages REPLACE "cc$" h OUTPUT_VARIABLE headers)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${messages} ${headers}
  COMMAND protobuf::protoc --cpp_out=${generated} -I${CMAKE_CURRENT_SOURCE_DIR}/proto ${protos}
  DEPENDS ${protos})

# Bulk data goes through protobuf's own library, so optimizing these would gain next to nothing.
add_library(headrace_messages STATIC ${messages})
target_compile_options(headrace_messages PRIVATE -O0 -w)
target_include_directories(headrace_messages SYSTEM PUBLIC ${generated})
target_link_libraries(headrace_messages PUBLIC protobuf::libprotobuf)

# What the fuzzer needs too: everything from a request's bytes to its reply.
headrace_sources(sources core protocol)
add_library(headrace_serving STATIC ${sources})
headrace_export_headers(headrace_serving)
headrace_compile_together(headrace_serving)
target_link_libraries(headrace_serving PUBLIC headrace headrace_json headrace_messages ZLIB::ZLIB
                                              Boost::headers Threads::Threads)

headrace_sources(sources ${CMAKE_CURRENT_SOURCE_DIR} models net)
add_executable(headrace-serve ${sources})
headrace_compile_together(headrace-serve)
target_link_libraries(headrace-serve PRIVATE
                      headrace_serving PkgConfig::GRPC
                      ${GRPC_REFLECTION_LIBRARY} OpenSSL::SSL ${ISAL_LIBRARY})
# Without this, the headers of gRPC and Abseil call checks that their release builds leave out.
target_compile_definitions(headrace-serve PRIVATE NDEBUG)
# Only reflection uses the messages of health checks, and it finds them by name.
target_link_options(headrace-serve PRIVATE -Wl,--as-needed,--undefined=descriptor_table_health_2eproto)

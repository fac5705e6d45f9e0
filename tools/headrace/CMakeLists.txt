find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
# Debian's CMake package for libzip also demands its command-line tools.
find_library(ZIP_LIBRARY zip REQUIRED)

file(GLOB page CONFIGURE_DEPENDS page/*)
add_custom_command(
  OUTPUT PageTemplate.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=PageTemplate.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/page/Embed.cmake
  DEPENDS ${page})

headrace_sources(sources .)
add_executable(headrace-cli ${sources} PageTemplate.cpp)
set_target_properties(headrace-cli PROPERTIES OUTPUT_NAME headrace)
target_link_libraries(headrace-cli PRIVATE
                      $<IF:$<BOOL:${HEADRACE_COMPILER}>,headrace,headrace-runtime> CLI11::CLI11 fmt::fmt
                      nlohmann_json::nlohmann_json Threads::Threads ${ZIP_LIBRARY})

# These run once and are mostly library templates, which take far longer to optimize than to run.
set_source_files_properties(Cache.cpp Explain.cpp Grammar.cpp Inspect.cpp Main.cpp Page.cpp
                            ProfileTable.cpp Report.cpp Roofline.cpp Verify.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)
# A peak must not depend on the type of the build.
set_source_files_properties(PeakLoops.cpp PROPERTIES COMPILE_OPTIONS -O2)

# Sets `variable` to the C++ sources in the given folders.
function(headrace_sources variable)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# Compiles those of `target`'s files together that share a line of unity-groups.txt. A debug build,
# which also serves editors, keeps them apart.
function(headrace_compile_together target)
  if(CMAKE_BUILD_TYPE STREQUAL Debug)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  set(list ${PROJECT_SOURCE_DIR}/cmake/unity-groups.txt)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${list})
  file(STRINGS ${list} groups REGEX "^[a-z]")
  foreach(group ${groups})
    string(REGEX REPLACE ":? " ";" names ${group})
    list(POP_FRONT names folder)
    list(GET names 0 first)
    string(MAKE_C_IDENTIFIER ${folder}/${first} name)
    list(TRANSFORM names REPLACE ".+" "${PROJECT_SOURCE_DIR}/${folder}/\\0.cpp")
    set_source_files_properties(${names} PROPERTIES UNITY_GROUP ${name})
  endforeach()
endfunction()

# Lets `target` and its users include the headers of `folder`, by default the current one, with their
# paths from the project's root. No target has that root on its include path, so a layer cannot reach
# one that it does not link. With `FILES`, the folders inside `folder` stay out of reach.
function(headrace_export_headers target)
  cmake_parse_arguments(arg FILES FOLDER "" ${ARGN})
  cmake_path(APPEND CMAKE_CURRENT_SOURCE_DIR ${arg_FOLDER} OUTPUT_VARIABLE paths)
  cmake_path(RELATIVE_PATH paths BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE layer)
  string(REPLACE / - layer ${layer})
  set(root ${PROJECT_BINARY_DIR}/layers/${layer})
  if(arg_FILES)
    file(GLOB paths CONFIGURE_DEPENDS ${paths}/*.h)
  endif()
  foreach(path ${paths})
    cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE link)
    cmake_path(GET link PARENT_PATH parent)
    file(MAKE_DIRECTORY ${root}/${parent})
    file(CREATE_LINK ${path} ${root}/${link} SYMBOLIC)
  endforeach()
  target_include_directories(${target} PUBLIC ${root})
endfunction()

# Hides every symbol of `target` whose name does not start with `hr_`.
function(headrace_export_api_only target)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(${target} PRIVATE -Wl,--version-script=${exports},--no-undefined,--as-needed
                                        -Wl,--build-id)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

# A shared library that exports the C API and nothing else.
function(headrace_api_library target)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES SOVERSION 0)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:include>)
  target_link_libraries(${target} PRIVATE headrace_api headrace_runtime)
  headrace_export_api_only(${target})
endfunction()

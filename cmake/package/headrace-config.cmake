# find_package(headrace) gives the targets headrace::headrace, headrace::runtime and
# headrace::command, and the function headrace_compile.
include(${CMAKE_CURRENT_LIST_DIR}/headrace-targets.cmake)

# headrace_compile(<target> MODEL <path> OUTPUT <file.hrx> [SIGNATURE <name>] [INPUTS <file>]
#                  [SHAPES <name=1x?x3>...] [CPUS <name>...] [TRIPLE <triple>] [FLAGS <flag>...])
#
# Adds <target>, which compiles the model whenever one of its files has changed. MODEL and INPUTS
# are relative to the source folder, and OUTPUT to the build folder. When cross-compiling, the
# command is HEADRACE_COMMAND, or the `headrace` on the path.
function(headrace_compile target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MODEL;OUTPUT;SIGNATURE;INPUTS;TRIPLE"
                        "SHAPES;CPUS;FLAGS")
  if(NOT arg_MODEL OR NOT arg_OUTPUT)
    message(FATAL_ERROR "headrace_compile(${target}) needs both MODEL and OUTPUT")
  elseif(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "headrace_compile(${target}) does not take '${arg_UNPARSED_ARGUMENTS}'")
  endif()
  cmake_path(ABSOLUTE_PATH arg_MODEL)
  cmake_path(ABSOLUTE_PATH arg_OUTPUT BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

  set(command headrace::command)
  if(CMAKE_CROSSCOMPILING OR NOT TARGET headrace::headrace)
    find_program(HEADRACE_COMMAND headrace REQUIRED NO_CMAKE_PATH NO_CMAKE_FIND_ROOT_PATH)
    set(command ${HEADRACE_COMMAND})
  endif()

  set(sources ${arg_MODEL})
  if(IS_DIRECTORY ${arg_MODEL})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${arg_MODEL}/*)
  endif()
  if(arg_INPUTS)
    cmake_path(ABSOLUTE_PATH arg_INPUTS)
    list(APPEND sources ${arg_INPUTS})
  endif()

  # What is built here may run elsewhere, so this machine's CPU is no default.
  if(NOT arg_CPUS AND NOT arg_TRIPLE)
    set(arg_CPUS avx512 avx2 x86-64)
    if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
      set(arg_CPUS neon)
    endif()
  endif()
  list(TRANSFORM arg_SIGNATURE PREPEND --signature=)
  list(TRANSFORM arg_INPUTS PREPEND --inputs=)
  list(TRANSFORM arg_SHAPES PREPEND --shape=)
  list(TRANSFORM arg_CPUS PREPEND --cpu=)
  list(TRANSFORM arg_TRIPLE PREPEND --triple=)

  cmake_path(GET arg_OUTPUT PARENT_PATH folder)
  add_custom_command(
    OUTPUT ${arg_OUTPUT}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
    COMMAND ${command} compile ${arg_MODEL} --output ${arg_OUTPUT} ${arg_SIGNATURE} ${arg_INPUTS}
            ${arg_SHAPES} ${arg_CPUS} ${arg_TRIPLE} ${arg_FLAGS}
    DEPENDS ${command} ${sources}
    VERBATIM)
  add_custom_target(${target} ALL DEPENDS ${arg_OUTPUT})
endfunction()

cmake_path(ABSOLUTE_PATH HEADRACE_PYTHON BASE_DIRECTORY ${PROJECT_SOURCE_DIR}
           OUTPUT_VARIABLE Python_EXECUTABLE)
if(HEADRACE_OLDER_PYTHONS)
  set(stable_abi Development.SABIModule)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy ${stable_abi})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/headrace)

headrace_sources(sources native)

function(headrace_binding target)
  # In a wheel, the package's folder is the prefix.
  set_target_properties(${target} PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                                             INSTALL_RPATH $ORIGIN/lib)
  target_include_directories(${target} SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
  target_link_libraries(${target} PRIVATE headrace)
  # Otherwise another library's instances of the standard templates could replace ours.
  target_link_options(${target} PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  headrace_compile_together(${target})
  install(TARGETS ${target} LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
endfunction()

# STABLE_ABI takes effect only if that component of Python was found.
nanobind_add_module(headrace-python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
headrace_binding(headrace-python)

# Before Python 3.12, nanobind has the stable ABI only with a second package to install. So each
# older Python gets a module of its own in the same folder, which it imports in preference.
function(headrace_older_binding interpreter)
  set(script "from sysconfig import *; print(get_path('include'), get_config_var('SOABI'), sep=';')")
  execute_process(COMMAND ${interpreter} -c "${script}" OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  list(POP_FRONT answer Python_INCLUDE_DIRS abi)
  nanobind_build_library(nanobind-static-${abi} AS_SYSINCLUDE)
  add_library(headrace-${abi} MODULE ${sources})
  set_target_properties(headrace-${abi} PROPERTIES PREFIX "" SUFFIX .${abi}.so)
  target_link_libraries(headrace-${abi} PRIVATE nanobind-static-${abi})
  headrace_binding(headrace-${abi})
  add_dependencies(headrace-python headrace-${abi})
endfunction()

foreach(interpreter ${HEADRACE_OLDER_PYTHONS})
  headrace_older_binding(${interpreter})
endforeach()

# Links rather than copies, so that an edit needs no build.
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS headrace/*.py headrace/*.pyi headrace/py.typed)
foreach(module ${modules})
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()

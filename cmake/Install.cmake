# What `cmake --install` puts under a prefix. A wheel cannot hold symbolic links, so it leaves out
# the component "links", and adds the component "python".
include(CMakePackageConfigHelpers)

set_target_properties(headrace-runtime PROPERTIES EXPORT_NAME runtime)
set_target_properties(headrace-cli PROPERTIES EXPORT_NAME command)
set(libraries headrace-runtime)
if(HEADRACE_COMPILER)
  list(APPEND libraries headrace)
endif()

install(TARGETS ${libraries} headrace-cli EXPORT headrace
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib NAMELINK_COMPONENT links)
foreach(module headrace-compiler headrace-extras headrace-text headrace-mpi)
  if(TARGET ${module})
    install(TARGETS ${module} LIBRARY DESTINATION lib)
  endif()
endforeach()
if(TARGET headrace-serve)
  install(TARGETS headrace-serve RUNTIME DESTINATION bin)
endif()
install(DIRECTORY include/headrace DESTINATION include)

set(package lib/cmake/headrace)
install(EXPORT headrace NAMESPACE headrace:: FILE headrace-targets.cmake DESTINATION ${package})
# A later version serves every program that an earlier one did.
write_basic_package_version_file(headrace-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/package/headrace-config.cmake
              ${PROJECT_BINARY_DIR}/headrace-config-version.cmake DESTINATION ${package})

foreach(library ${libraries})
  configure_file(cmake/package/library.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION lib/pkgconfig COMPONENT links)
endforeach()

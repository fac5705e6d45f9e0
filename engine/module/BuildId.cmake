# Writes the build id of the library MODULE to OUTPUT, as a list of characters for C++.
execute_process(COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C ${READELF} --notes ${MODULE}
                OUTPUT_VARIABLE notes COMMAND_ERROR_IS_FATAL ANY)
if(NOT notes MATCHES "Build ID: ([0-9a-f]+)")
  message(FATAL_ERROR "${MODULE} has no build id")
endif()
string(REGEX REPLACE "(..)" "'\\\\x\\1', " characters ${CMAKE_MATCH_1})
file(WRITE ${OUTPUT} "${characters}\n")

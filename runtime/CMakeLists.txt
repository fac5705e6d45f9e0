find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Snappy REQUIRED)
find_package(Threads REQUIRED)
find_library(ISAL_LIBRARY isal REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
find_program(FLATC flatc REQUIRED)

headrace_sources(sources core checkpoint)
add_library(headrace_core STATIC ${sources})
headrace_export_headers(headrace_core)
target_link_libraries(headrace_core PUBLIC fmt::fmt ${XXHASH_LIBRARY}
                                    PRIVATE Snappy::snappy ${ISAL_LIBRARY})

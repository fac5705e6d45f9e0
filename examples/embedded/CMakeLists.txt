# A project of its own, which compiles a model as it builds and links only the runtime.
#
#   cmake -S examples/embedded -B embedded -DCMAKE_PREFIX_PATH=<where Headrace is installed>
#   cmake --build embedded && embedded/classify embedded/spiral.hrx

cmake_minimum_required(VERSION 3.20)
project(classify C)

find_package(headrace 0.1 REQUIRED)

headrace_compile(spiral MODEL ../spiral/model OUTPUT spiral.hrx)

add_executable(classify ../classify.c)
target_link_libraries(classify PRIVATE headrace::runtime)

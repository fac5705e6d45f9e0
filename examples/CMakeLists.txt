add_executable(classify-c classify.c)
target_link_libraries(classify-c PRIVATE headrace-runtime)

add_executable(classify-cpp classify.cpp)
target_link_libraries(classify-cpp PRIVATE headrace)

add_executable(train-cpp training/train.cpp)
target_link_libraries(train-cpp PRIVATE headrace)

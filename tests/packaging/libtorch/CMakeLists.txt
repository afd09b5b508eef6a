cmake_minimum_required(VERSION 3.24)
project(libtorch_tests LANGUAGES CXX)

add_subdirectory(../../../examples/libtorch examples)
find_package(torch_ops REQUIRED)
add_executable(replay replay.cpp)
target_link_libraries(replay PRIVATE torch_ops::torch_ops)

cmake_minimum_required(VERSION 3.24)
project(second_derivative LANGUAGES CXX)

find_package(torch_ops REQUIRED)
add_executable(second_derivative main.cpp)
target_link_libraries(second_derivative PRIVATE torch_ops::torch_ops)

cmake_minimum_required(VERSION 3.24)
project(examples LANGUAGES CXX)

find_package(torch_ops REQUIRED)
foreach(program run_package second_derivative)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE torch_ops::torch_ops)
endforeach()

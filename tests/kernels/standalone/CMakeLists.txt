# The CPU kernels and their C++ tests, without PyTorch: cross-compiled for `make test-arm`, or else
# under AddressSanitizer and UndefinedBehaviorSanitizer for `make sanitize`.
cmake_minimum_required(VERSION 3.25.2)
project(torch_ops_kernels LANGUAGES NONE)
get_filename_component(root ../../.. ABSOLUTE)
include(${root}/cmake/Compiler.cmake)
include(${root}/cmake/Options.cmake)
include(${root}/cmake/CpuKernels.cmake)
include_directories(${root})

if(CMAKE_CROSSCOMPILING)
  add_cpu_kernels(cpu_kernels)
  foreach(program sanitize.cpp vectors.isa.cpp reducers.isa.cpp)
    get_filename_component(name ${program} NAME_WE)
    add_executable(${name} ../${program} ../threads.cpp)
    compile_for_instruction_set(${name} baseline)
    target_link_libraries(${name} PRIVATE cpu_kernels -static)
  endforeach()
else()
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1
    # These instrument every captured reference of every inlined lambda, and compiling takes ten
    # times as long. AddressSanitizer still catches any access through a bad pointer.
    -fno-sanitize-address-use-after-scope -fno-sanitize=null,alignment,object-size,pointer-overflow,vptr)
  add_cpu_kernels(sanitized_kernels ${sanitizers})
  add_executable(sanitize ../sanitize.cpp ../threads.cpp)
  target_compile_options(sanitize PRIVATE ${sanitizers})
  target_link_options(sanitize PRIVATE ${sanitizers})
  target_link_libraries(sanitize PRIVATE sanitized_kernels)
endif()

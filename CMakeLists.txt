cmake_minimum_required(VERSION 3.24)
project(torch_ops LANGUAGES NONE)
include(cmake/Compiler.cmake)

option(TORCH_OPS_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${TORCH_OPS_WERROR})
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(cmake/Torch.cmake)

include_directories(csrc)
# A fused multiply-add would make results depend on the instruction set.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-Wno-psabi;-ffp-contract=off>")

file(GLOB operator_sources CONFIGURE_DEPENDS
  csrc/ops/*.cpp csrc/autograd/*.cpp csrc/adapters/*.cpp csrc/cpu/*.cpp)
add_library(torch_ops SHARED ${operator_sources})
target_link_libraries(torch_ops PRIVATE torch_ops_torch)

# The CPU kernels, once per instruction set and each time in a namespace of that name.
file(GLOB cpu_kernel_sources CONFIGURE_DEPENDS csrc/cpu/kernels/*.cpp)
function(add_cpu_kernels instruction_set)
  add_library(kernels_${instruction_set} OBJECT ${cpu_kernel_sources})
  target_compile_definitions(kernels_${instruction_set} PRIVATE TORCH_OPS_ISA=${instruction_set})
  target_compile_options(kernels_${instruction_set} PRIVATE ${ARGN})
  target_link_libraries(torch_ops PRIVATE kernels_${instruction_set})
endfunction()

add_cpu_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_kernels(avx2 -mavx2 -mf16c)
  add_cpu_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mf16c)
endif()

include(cmake/Cuda.cmake)

install(TARGETS torch_ops LIBRARY DESTINATION lib)
configure_file(cmake/_build.py.in _build.py)
install(FILES "${CMAKE_BINARY_DIR}/_build.py" DESTINATION .)
configure_file(cmake/torch_opsConfig.cmake.in torch_opsConfig.cmake @ONLY)
install(FILES "${CMAKE_BINARY_DIR}/torch_opsConfig.cmake" DESTINATION share/cmake/torch_ops)

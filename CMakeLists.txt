cmake_minimum_required(VERSION 3.25.2)  # the first with C++20 for CUDA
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

file(GLOB_RECURSE operator_sources CONFIGURE_DEPENDS csrc/*.cpp)
list(FILTER operator_sources EXCLUDE REGEX "\\.isa\\.cpp$|/cuda/")
add_library(torch_ops SHARED ${operator_sources})
target_link_libraries(torch_ops PRIVATE torch_ops_torch)

# Builds the CPU kernels into `target` once per instruction set, each in a namespace of that name.
# Further arguments are compiler options.
function(add_cpu_kernels target)
  set(instruction_sets baseline)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(APPEND instruction_sets avx2 avx512)
  endif()
  set(avx2_options -mavx2 -mf16c)
  set(avx512_options -mavx512f -mavx512bw -mavx512dq -mavx512vl -mf16c)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/csrc/cpu/*.isa.cpp")
  foreach(set IN LISTS instruction_sets)
    add_library(${target}_${set} OBJECT EXCLUDE_FROM_ALL ${sources})
    target_compile_definitions(${target}_${set} PRIVATE TORCH_OPS_ISA=${set})
    target_compile_options(${target}_${set} PRIVATE ${${set}_options} ${ARGN})
    target_link_libraries(${target} PRIVATE ${target}_${set})
  endforeach()
endfunction()

add_cpu_kernels(torch_ops)
include(cmake/Cuda.cmake)

if(EXISTS "${PROJECT_SOURCE_DIR}/tests/sanitize")  # not in a source distribution
  add_subdirectory(tests/sanitize EXCLUDE_FROM_ALL)
endif()

install(TARGETS torch_ops LIBRARY DESTINATION lib)
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX REPLACE "^version = \"(.*)\"" "\\1" TORCH_OPS_VERSION "${version_line}")
configure_file(cmake/_build.py.in _build.py)
install(FILES "${CMAKE_BINARY_DIR}/_build.py" DESTINATION .)
configure_file(cmake/torch_opsConfig.cmake.in torch_opsConfig.cmake @ONLY)
install(FILES "${CMAKE_BINARY_DIR}/torch_opsConfig.cmake" DESTINATION share/cmake/torch_ops)

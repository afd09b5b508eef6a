cmake_minimum_required(VERSION 3.25.2)  # the first with C++20 for CUDA
project(torch_ops LANGUAGES NONE)
include(cmake/Compiler.cmake)
include(cmake/Options.cmake)
include(cmake/Torch.cmake)
include(cmake/CpuKernels.cmake)
add_cpu_kernels(cpu_kernels)

# All that sees tensors. It is one translation unit, because PyTorch's headers take far longer to
# parse than any of its files. Nothing else is compiled again when PyTorch changes.
file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS
  csrc/accelerate/*.cpp csrc/adapters/*.cpp csrc/autograd/*.cpp csrc/dispatch/*.cpp csrc/ops/*.cpp)
file(GLOB platform_sources CONFIGURE_DEPENDS csrc/platform/*.cpp)
add_library(binding OBJECT ${binding_sources} ${platform_sources})
set_target_properties(binding PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(binding PUBLIC csrc/include)
target_link_libraries(binding PUBLIC torch_ops_torch)

add_library(torch_ops SHARED)
target_link_libraries(torch_ops PRIVATE binding cpu_kernels)
include(cmake/Cuda.cmake)
if(NOT TORCH_OPS_CUDA_ARCHITECTURES)
  target_sources(torch_ops PRIVATE csrc/platform/cuda/absent.cpp)
endif()

if(EXISTS "${PROJECT_SOURCE_DIR}/tests/CMakeLists.txt")  # not in a source distribution
  add_subdirectory(tests EXCLUDE_FROM_ALL)
  add_subdirectory(benchmarks/costs EXCLUDE_FROM_ALL)
  if(TORCH_OPS_CUDA_ARCHITECTURES)
    add_subdirectory(benchmarks/cuda_model EXCLUDE_FROM_ALL)
  endif()
endif()

install(TARGETS torch_ops LIBRARY DESTINATION lib)
install(DIRECTORY csrc/include DESTINATION . MESSAGE_NEVER)
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX REPLACE "^version = \"(.*)\"" "\\1" TORCH_OPS_VERSION "${version_line}")
configure_file(cmake/_build.py.in _build.py)
install(FILES "${CMAKE_BINARY_DIR}/_build.py" DESTINATION .)
configure_file(cmake/torch_opsConfig.cmake.in torch_opsConfig.cmake @ONLY)
install(FILES "${CMAKE_BINARY_DIR}/torch_opsConfig.cmake" DESTINATION share/cmake/torch_ops)

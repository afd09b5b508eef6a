cmake_minimum_required(VERSION 3.25.2)  # the first with C++20 for CUDA
project(torch_ops LANGUAGES NONE)
include(cmake/Compiler.cmake)
include(cmake/Options.cmake)
include(cmake/Torch.cmake)
include(cmake/CpuKernels.cmake)

# The kernels, which are the same for every PyTorch. The binding that loads them defines their
# threads, their stream and their scratch memory.
add_cpu_kernels(cpu_kernels)
add_library(torch_ops_kernels SHARED)
target_link_libraries(torch_ops_kernels PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,cpu_kernels>")
include(cmake/Cuda.cmake)
if(NOT TORCH_OPS_CUDA_ARCHITECTURES)
  target_sources(torch_ops_kernels PRIVATE csrc/platform/cuda/absent.cpp)
endif()
install(TARGETS torch_ops_kernels LIBRARY DESTINATION lib)

# A binding is all that sees tensors, and is tied to one minor version of PyTorch. It is one
# translation unit, because PyTorch's headers take far longer to parse than any of its files.
file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS
  csrc/accelerate/*.cpp csrc/adapters/*.cpp csrc/api/*.cpp csrc/autograd/*.cpp csrc/dispatch/*.cpp
  csrc/ops/*.cpp)
file(GLOB platform_sources CONFIGURE_DEPENDS csrc/platform/*.cpp)
foreach(minor IN LISTS TORCH_MINORS)
  add_library(binding_${minor} OBJECT csrc/library.cpp ${binding_sources} ${platform_sources})
  set_target_properties(binding_${minor} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(binding_${minor} PUBLIC "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=")
  target_include_directories(binding_${minor} PUBLIC csrc/include)
  target_link_libraries(binding_${minor} PUBLIC torch_${minor})

  add_library(torch_ops_${minor} SHARED csrc/platform/cuda/stream.cpp)
  target_link_libraries(torch_ops_${minor} PRIVATE binding_${minor} torch_ops_kernels)
  target_link_options(torch_ops_${minor} PRIVATE LINKER:--no-undefined)
  set_target_properties(torch_ops_${minor} PROPERTIES
    OUTPUT_NAME torch_ops LIBRARY_OUTPUT_DIRECTORY torch-${minor} INSTALL_RPATH "$ORIGIN/..")
  install(TARGETS torch_ops_${minor} LIBRARY DESTINATION lib/torch-${minor})
endforeach()

if(TORCH_OPS_CUDA_ARCHITECTURES)
  add_subdirectory(tools EXCLUDE_FROM_ALL)
endif()
add_subdirectory(tests EXCLUDE_FROM_ALL)

install(DIRECTORY csrc/include DESTINATION . MESSAGE_NEVER)
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX REPLACE "^version = \"(.*)\"" "\\1" TORCH_OPS_VERSION "${version_line}")
configure_file(cmake/_build.py.in _build.py)
install(FILES "${CMAKE_BINARY_DIR}/_build.py" DESTINATION .)
# A package for several releases is made for other machines, where these folders mean nothing.
if(TORCH_MINORS STREQUAL TORCH_MINOR)
  set(sole_torch_root "${TORCH_ROOT}")
endif()
list(JOIN TORCH_MINORS ", " listed_minors)
configure_file(cmake/torch_opsConfig.cmake.in torch_opsConfig.cmake @ONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(torch_opsConfigVersion.cmake
  VERSION ${TORCH_OPS_VERSION} COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES "${CMAKE_BINARY_DIR}/torch_opsConfig.cmake" "${CMAKE_BINARY_DIR}/torch_opsConfigVersion.cmake"
  DESTINATION share/cmake/torch_ops)

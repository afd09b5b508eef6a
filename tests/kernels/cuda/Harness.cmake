# The library again, with the CUDA kernels compiled as C++ in place of the CPU's. It reuses the
# operators' objects, so only the kernels are compiled, and only they are instrumented.
set(harness_sources tests/cuda/host.cpp)
foreach(source IN LISTS cuda_kernel_sources)
  # A file has one language in a directory, so each kernel file is included by a C++ one.
  cmake_path(GET source STEM name)
  file(CONFIGURE OUTPUT harness/${name}.cpp CONTENT "#include \"${source}\"\n")
  list(APPEND harness_sources "${CMAKE_BINARY_DIR}/harness/${name}.cpp")
endforeach()

set(sanitizers -fsanitize=address,alignment,bounds,signed-integer-overflow,integer-divide-by-zero
               -fno-sanitize-recover=all)
add_library(cuda_harness MODULE EXCLUDE_FROM_ALL ${harness_sources})
add_dependencies(cuda_harness torch_ops)
target_include_directories(cuda_harness PRIVATE tests/cuda)
target_include_directories(cuda_harness SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(cuda_harness PRIVATE
  ${sanitizers} -Og -g1 -fno-strict-aliasing -Wno-unknown-pragmas)
target_link_options(cuda_harness PRIVATE ${sanitizers} LINKER:--no-undefined)
target_sources(cuda_harness PRIVATE
  "$<FILTER:$<TARGET_OBJECTS:torch_ops>,EXCLUDE,csrc/platform/instruction_set>")
target_link_libraries(cuda_harness PRIVATE torch_ops_torch)

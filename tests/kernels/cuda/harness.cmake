# The CUDA kernels, compiled as C++ for the host.
set(sanitizers -fsanitize=address,alignment,bounds,signed-integer-overflow,integer-divide-by-zero
               -fno-sanitize-recover=all)
add_library(cuda_on_host OBJECT kernels/cuda/host.cpp ${core_sources})
target_include_directories(cuda_on_host SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(cuda_on_host PUBLIC ${sanitizers} -Og -g1 -fno-strict-aliasing -Wno-unknown-pragmas)
target_link_options(cuda_on_host PUBLIC ${sanitizers})

add_executable(cuda_reducers kernels/cuda/reducers.cpp)
target_link_libraries(cuda_reducers PRIVATE cuda_on_host)

# The library again, with those in place of the CPU kernels. It reuses the binding's objects, so only
# the kernels are compiled, and only they are instrumented.
add_library(cuda_harness MODULE kernels/cuda/builds.cpp $<TARGET_OBJECTS:binding>)
list(FILTER cuda_kernel_sources EXCLUDE REGEX "/sort.cu$")
foreach(source IN LISTS cuda_kernel_sources)
  # A file has one language in a directory, so each kernel file is included by a C++ one.
  cmake_path(GET source STEM name)
  file(CONFIGURE OUTPUT harness/${name}.cpp
       CONTENT "#include \"tests/kernels/cuda/host.h\"\n#include \"${source}\"\n")
  target_sources(cuda_harness PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/harness/${name}.cpp")
endforeach()
target_link_options(cuda_harness PRIVATE LINKER:--no-undefined)
target_link_libraries(cuda_harness PRIVATE cuda_on_host torch_ops_torch)

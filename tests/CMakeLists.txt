# The tests' C++ programs. None is built unless it is asked for.
include_directories("${PROJECT_SOURCE_DIR}")

# Those that pytest runs.
add_custom_target(test_programs)

add_executable(records operators/records.cpp ../csrc/platform/cuda/absent.cpp)
target_compile_options(records PRIVATE -O0)
target_link_libraries(records PRIVATE binding_${TORCH_MINOR} cpu_kernels)
# It has a binding of its own, so it is loaded in place of the package.
add_library(bilinear MODULE operators/bilinear.cpp ../csrc/platform/cuda/absent.cpp)
target_compile_options(bilinear PRIVATE -O0)
target_link_libraries(bilinear PRIVATE binding_${TORCH_MINOR} cpu_kernels)
add_dependencies(test_programs records bilinear)

foreach(set IN LISTS instruction_sets)
  foreach(program reducers vectors)
    add_executable(${program}_${set} kernels/${program}.isa.cpp kernels/threads.cpp)
    compile_for_instruction_set(${program}_${set} ${set})
    target_link_libraries(${program}_${set} PRIVATE cpu_kernels)
    add_dependencies(test_programs ${program}_${set})
  endforeach()
endforeach()

# The sanitizers' cases without them, for `make test-arm` to compare with.
add_executable(unsanitized kernels/sanitize.cpp kernels/threads.cpp)
target_link_libraries(unsanitized PRIVATE cpu_kernels)

if(TORCH_OPS_CUDA_ARCHITECTURES)
  add_subdirectory(simulated_gpu)
  add_subdirectory(ptx)
  add_subdirectory(kernels/cuda)
endif()

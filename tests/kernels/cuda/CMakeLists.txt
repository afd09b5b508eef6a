add_executable(cuda_reducers reducers.cu ../../../tools/simulated_gpu/library/arrays.cpp
  ${csrc}/platform/cuda/runtime.cpp ${core_sources}
  "$<FILTER:$<TARGET_OBJECTS:cuda_kernels>,INCLUDE,(groups.cu|/plan.cpp).o$>")
target_compile_options(cuda_reducers PRIVATE ${cuda_rounding})
use_simulated_gpu(cuda_reducers)

add_executable(cuda_errors errors.cpp ${csrc}/platform/cuda/runtime.cpp ${csrc}/platform/cuda/stream.cpp)
set_target_properties(cuda_errors PROPERTIES LINKER_LANGUAGE CUDA)
target_include_directories(cuda_errors SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(cuda_errors PRIVATE cudart_static dl pthread rt torch_${TORCH_MINOR})

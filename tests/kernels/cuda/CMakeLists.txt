# The build's own CUDA objects, linked with the PTX interpreter in place of the CUDA runtime.
add_library(interpreted_stream OBJECT stream.cpp buffers.cpp ${core_sources})
target_link_libraries(interpreted_stream PUBLIC ptx)

add_executable(cuda_reducers reducers.cu)
target_compile_options(cuda_reducers PRIVATE ${cuda_rounding})
target_sources(cuda_reducers PRIVATE "$<FILTER:$<TARGET_OBJECTS:cuda_kernels>,INCLUDE,/(sort.cu|plan.cpp).o$>")
target_link_libraries(cuda_reducers PRIVATE interpreted_stream)
interpret_ptx(cuda_reducers)

# The library again, with the CUDA kernels in place of the CPU's.
add_library(interpreted_ops MODULE library.cpp)
target_link_options(interpreted_ops PRIVATE LINKER:--no-undefined)
target_link_libraries(interpreted_ops PRIVATE binding_${TORCH_MINOR} cuda_kernels interpreted_stream)
interpret_ptx(interpreted_ops)

add_executable(cuda_errors errors.cpp ${csrc}/platform/cuda/runtime.cpp ${csrc}/platform/cuda/stream.cpp)
set_target_properties(cuda_errors PROPERTIES LINKER_LANGUAGE CUDA)
target_include_directories(cuda_errors SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(cuda_errors PRIVATE cudart_static dl pthread rt torch_${TORCH_MINOR})

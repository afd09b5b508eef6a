# What runs and measures the CUDA kernels without a GPU. None is built unless it is asked for.
include_directories("${PROJECT_SOURCE_DIR}")
add_subdirectory(ptx)
add_subdirectory(simulated_gpu)
add_subdirectory(cuda_model)

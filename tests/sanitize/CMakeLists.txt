# The CPU kernels without PyTorch, under AddressSanitizer and UndefinedBehaviorSanitizer.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
set(cpu "${PROJECT_SOURCE_DIR}/csrc/cpu")
add_executable(sanitized_kernels
  main.cpp ${cpu}/pool_strategy.cpp ${cpu}/tile_plan.cpp ${cpu}/tile_rows.cpp)
target_compile_options(sanitized_kernels PRIVATE ${sanitizers})
target_link_options(sanitized_kernels PRIVATE ${sanitizers})
add_cpu_kernels(sanitized_kernels ${sanitizers})

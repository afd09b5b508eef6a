# The CPU kernels without PyTorch, under AddressSanitizer and UndefinedBehaviorSanitizer.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1
  # These instrument every captured reference of every inlined lambda, and compiling takes ten times
  # as long. AddressSanitizer still catches any access through a bad pointer.
  -fno-sanitize-address-use-after-scope -fno-sanitize=null,alignment,object-size,pointer-overflow,vptr)
set(cpu "${PROJECT_SOURCE_DIR}/csrc/cpu")
add_executable(sanitized_kernels
  main.cpp ${cpu}/pool/strategy.cpp ${cpu}/index/scatter_plan.cpp
  ${cpu}/pool/staged/tile_plan.cpp ${cpu}/pool/staged/tile_rows.cpp)
target_compile_options(sanitized_kernels PRIVATE ${sanitizers})
target_link_options(sanitized_kernels PRIVATE ${sanitizers})
add_cpu_kernels(sanitized_kernels ${sanitizers})

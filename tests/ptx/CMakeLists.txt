# The tests of the PTX interpreter.
foreach(test faults semantics)
  add_executable(ptx_${test} ${test}.cu)
  target_compile_options(ptx_${test} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--extended-lambda>")
  use_simulated_gpu(ptx_${test})
endforeach()

# The runtime. It takes the driver's name, so that nothing in its process can reach a real GPU.
file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.cpp)
add_library(simulated_gpu SHARED ${runtime_sources})
target_link_libraries(simulated_gpu PRIVATE ptx)
target_include_directories(simulated_gpu SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
set_target_properties(simulated_gpu PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default)

# Makes a binary's launches run there, from a file of their PTX beside it. cuobjdump must be on the
# PATH of the build.
function(use_simulated_gpu target)
  set_target_properties(${target} PROPERTIES CUDA_RUNTIME_LIBRARY None)
  target_link_libraries(${target} PRIVATE simulated_gpu)
  add_custom_command(TARGET ${target} POST_BUILD
    COMMAND cuobjdump --dump-ptx $<TARGET_FILE:${target}> > $<TARGET_FILE:${target}>.ptx)
endfunction()

# The kernels' library again, from the build's own objects. The installed binding loads it.
file(GLOB library_sources CONFIGURE_DEPENDS library/*.cpp)
add_library(simulated_kernels SHARED ${library_sources} ${csrc}/platform/cuda/runtime.cpp
  "$<FILTER:$<TARGET_OBJECTS:cuda_kernels>,EXCLUDE,/entry_points.cpp.o$>")
set_target_properties(simulated_kernels PROPERTIES OUTPUT_NAME torch_ops_kernels)
target_link_libraries(simulated_kernels PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,cpu_kernels>" torch_${TORCH_MINOR})
use_simulated_gpu(simulated_kernels)

function(wrap name parameters)
  string(LENGTH ${name} length)
  set(symbol _ZN9torch_ops4cuda${length}${name}E${parameters})
  set_property(SOURCE library/surroundings.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${name}_SYMBOL="${symbol}")
  target_link_options(simulated_kernels PRIVATE LINKER:--wrap=${symbol})
endfunction()
wrap(largest_narrow_index v)
wrap(current_stream v)
wrap(allocate_scratch l)

configure_file(python.in python @ONLY)

# The CPU kernels. They include no PyTorch header, and platform/ gives them their threads.
set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
endif()
set(avx2_options -mavx2 -mf16c)
set(avx512_options -mavx512f -mavx512bw -mavx512dq -mavx512vl -mf16c)

# This is not cached: it lasts for one build.
string(TOLOWER "$ENV{TORCH_OPS_CPU}" cpu_switch)
if(NOT cpu_switch MATCHES "^(all|native)?$")
  message(FATAL_ERROR "TORCH_OPS_CPU must be all or native, but is $ENV{TORCH_OPS_CPU}.")
elseif(cpu_switch STREQUAL "native")
  ask_torch(native_set "torch.backends.cpu.get_cpu_capability().lower()")
  if(native_set IN_LIST instruction_sets)
    set(instruction_sets ${native_set})
  else()
    set(instruction_sets baseline)
  endif()
endif()
list(JOIN instruction_sets ", " listed)
message(STATUS "torch_ops: building the CPU kernels for ${listed}")

# The kernels are vectorised and inlined by hand, and these passes only take time.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(quick_options -fno-tree-vectorize -fno-gcse
      -fno-ipa-cp -fno-ipa-icf -fno-ipa-modref -fno-ipa-sra)
endif()

file(GLOB core_sources CONFIGURE_DEPENDS "${csrc}/core/*.cpp")
file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS "${csrc}/cpu/*.cpp")
set(per_set_sources ${cpu_sources})
list(FILTER per_set_sources INCLUDE REGEX "\\.isa\\.cpp$")
list(REMOVE_ITEM cpu_sources ${per_set_sources})

# The target's .isa files go in a namespace that is named after the set.
function(compile_for_instruction_set target set)
  target_compile_definitions(${target} PRIVATE TORCH_OPS_ISA=${set})
  target_compile_options(${target} PRIVATE ${${set}_options} ${quick_options})
endfunction()

# Defines a static library of all the kernels. Further arguments are compiler options.
function(add_cpu_kernels target)
  add_library(${target} STATIC ${core_sources} ${cpu_sources})
  target_compile_options(${target} PRIVATE ${ARGN})
  foreach(set IN LISTS instruction_sets)
    add_library(${target}_${set} OBJECT ${per_set_sources})
    compile_for_instruction_set(${target}_${set} ${set})
    target_compile_options(${target}_${set} PRIVATE ${ARGN})
    target_link_libraries(${target} PRIVATE ${target}_${set})
    target_compile_definitions(${target} PRIVATE TORCH_OPS_HAS_${set})
  endforeach()
endfunction()

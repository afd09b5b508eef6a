# The CPU kernels. They include no PyTorch header, and platform/ gives them their threads.
set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
endif()
set(avx2_options -mavx2 -mf16c)
set(avx512_options -mavx512f -mavx512bw -mavx512dq -mavx512vl -mf16c)

# This is not cached: it lasts for one build.
string(TOLOWER "$ENV{TORCH_OPS_CPU}" cpu_switch)
string(TOLOWER "${TORCH_CPU_CAPABILITY}" native_set)
if(NOT cpu_switch MATCHES "^(all|native)?$")
  message(FATAL_ERROR "TORCH_OPS_CPU must be all or native, but is $ENV{TORCH_OPS_CPU}.")
elseif(cpu_switch STREQUAL "native" AND native_set IN_LIST instruction_sets)
  set(instruction_sets ${native_set})
elseif(cpu_switch STREQUAL "native")
  set(instruction_sets baseline)
endif()
list(JOIN instruction_sets ", " listed)
message(STATUS "torch_ops: building the CPU kernels for ${listed}")

# The kernels are vectorised and inlined by hand, and these passes only take time.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(quick_options -fno-tree-vectorize -fno-gcse
      -fno-ipa-cp -fno-ipa-icf -fno-ipa-modref -fno-ipa-sra)
endif()

# Compiles the SOURCES into `target` once per instruction set, each time in a namespace of that name.
function(add_for_each_instruction_set target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "SOURCES;OPTIONS")
  foreach(set IN LISTS instruction_sets)
    add_library(${target}_${set} OBJECT EXCLUDE_FROM_ALL ${given_SOURCES})
    target_compile_definitions(${target}_${set} PRIVATE TORCH_OPS_ISA=${set})
    target_compile_options(${target}_${set} PRIVATE ${${set}_options} ${quick_options} ${given_OPTIONS})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_${set}>)
  endforeach()
endfunction()

# Defines a static library of all the kernels. Further arguments are compiler options.
function(add_cpu_kernels target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS
    "${PROJECT_SOURCE_DIR}/csrc/core/*.cpp" "${PROJECT_SOURCE_DIR}/csrc/cpu/*.cpp")
  set(per_set ${sources})
  list(FILTER per_set INCLUDE REGEX "\\.isa\\.cpp$")
  list(REMOVE_ITEM sources ${per_set})
  add_library(${target} STATIC ${sources})
  target_compile_options(${target} PRIVATE ${ARGN})
  list(TRANSFORM instruction_sets PREPEND TORCH_OPS_HAS_ OUTPUT_VARIABLE definitions)
  set_source_files_properties("${PROJECT_SOURCE_DIR}/csrc/cpu/runtime/builds.cpp"
    PROPERTIES COMPILE_DEFINITIONS "${definitions}")
  add_for_each_instruction_set(${target} SOURCES ${per_set} OPTIONS ${ARGN})
endfunction()

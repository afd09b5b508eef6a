# Defines torch_ops_torch from the PyTorch that Python imports. find_package(Torch) is no use here:
# for a CUDA build of PyTorch it demands a whole CUDA toolkit, even to compile CPU code.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -W ignore -c
          "import torch; print(torch.__path__[0], torch.__version__, int(torch.compiled_with_cxx11_abi()), torch.version.cuda, torch.backends.cpu.get_cpu_capability(), sep=';', end='')"
  OUTPUT_VARIABLE torch_facts
  RESULT_VARIABLE torch_import_failed)
if(torch_import_failed)
  message(FATAL_ERROR "${Python_EXECUTABLE} cannot import torch. Install PyTorch 2.11 or later first.")
endif()
list(POP_FRONT torch_facts TORCH_ROOT TORCH_VERSION TORCH_CXX11_ABI TORCH_CUDA_VERSION TORCH_CPU_CAPABILITY)

set(newest_tested_torch 2.16)
string(REGEX MATCH "^[0-9]+\\.[0-9]+" torch_minor "${TORCH_VERSION}")
if(torch_minor VERSION_LESS 2.11)
  message(FATAL_ERROR "torch_ops needs PyTorch 2.11 or later, but found ${TORCH_VERSION}.")
elseif(torch_minor VERSION_GREATER newest_tested_torch)
  message(WARNING "torch_ops has been tested with PyTorch up to ${newest_tested_torch}, but this is "
                  "${TORCH_VERSION}. `make test TORCH=${torch_minor}` checks it.")
endif()
message(STATUS "torch_ops: building against PyTorch ${TORCH_VERSION} in ${TORCH_ROOT}")
# Installing another PyTorch rewrites this file, and so configures the build again.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${TORCH_ROOT}/version.py")

add_library(torch_ops_torch INTERFACE)
target_include_directories(torch_ops_torch SYSTEM INTERFACE
  "${TORCH_ROOT}/include" "${TORCH_ROOT}/include/torch/csrc/api/include")
# With the version on their command line, its users are rebuilt whatever the headers' dates.
target_compile_definitions(torch_ops_torch INTERFACE
  _GLIBCXX_USE_CXX11_ABI=${TORCH_CXX11_ABI} TORCH_OPS_BOUND_TO="${TORCH_VERSION}")
target_link_directories(torch_ops_torch INTERFACE "${TORCH_ROOT}/lib")
target_link_libraries(torch_ops_torch INTERFACE torch_cpu c10)

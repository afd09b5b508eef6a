# Defines torch_ops_torch from the PyTorch that Python imports. find_package(Torch) is no use here:
# for a CUDA build of PyTorch it demands a whole CUDA toolkit, even to compile CPU code.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -W ignore -c
          "import torch; print(torch.__path__[0], torch.__version__, int(torch.compiled_with_cxx11_abi()), torch.version.cuda, sep=';', end='')"
  OUTPUT_VARIABLE torch_facts
  RESULT_VARIABLE torch_import_failed)
if(torch_import_failed)
  message(FATAL_ERROR "${Python_EXECUTABLE} cannot import torch. Install PyTorch 2.11 to 2.14 first.")
endif()
list(POP_FRONT torch_facts TORCH_ROOT TORCH_VERSION TORCH_CXX11_ABI TORCH_CUDA_VERSION)

if(TORCH_VERSION VERSION_LESS 2.11 OR TORCH_VERSION VERSION_GREATER_EQUAL 2.15)
  message(FATAL_ERROR "torch_ops supports PyTorch 2.11 to 2.14, but found ${TORCH_VERSION}.")
endif()
message(STATUS "torch_ops: building against PyTorch ${TORCH_VERSION} in ${TORCH_ROOT}")
# Installing another PyTorch rewrites this file, and so configures the build again.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${TORCH_ROOT}/version.py")

add_library(torch_ops_torch INTERFACE)
target_include_directories(torch_ops_torch SYSTEM INTERFACE
  "${TORCH_ROOT}/include" "${TORCH_ROOT}/include/torch/csrc/api/include")
target_compile_definitions(torch_ops_torch INTERFACE _GLIBCXX_USE_CXX11_ABI=${TORCH_CXX11_ABI})
target_link_directories(torch_ops_torch INTERFACE "${TORCH_ROOT}/lib")
target_link_libraries(torch_ops_torch INTERFACE torch_cpu c10)

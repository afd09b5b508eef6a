# Finds the PyTorch releases to bind to. find_package(Torch) is no use here: for a CUDA build of
# PyTorch it demands a whole CUDA toolkit, even to compile CPU code.
set(TORCH_OPS_TORCH_ROOTS "" CACHE STRING
  "Folders of the torch package, one for each minor version. The default is the one that Python imports")
set(oldest_torch 2.11)
set(newest_tested_torch 2.16)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
set(torch_roots "${TORCH_OPS_TORCH_ROOTS}")
if(NOT torch_roots)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -W ignore -c "import torch; print(torch.__path__[0], end='')"
    OUTPUT_VARIABLE torch_roots)
endif()
if(NOT torch_roots)
  message(FATAL_ERROR "${Python_EXECUTABLE} cannot import torch. Install PyTorch ${oldest_torch} or later first.")
endif()

# Sets TORCH_VERSION, TORCH_MINOR and TORCH_CUDA_VERSION. It does not import the package, whose
# dependencies need not be there.
function(read_torch_version root)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import runpy, sys; v = runpy.run_path(sys.argv[1]); print(v['__version__'], v['cuda'], sep=';', end='')"
            "${root}/version.py"
    OUTPUT_VARIABLE facts COMMAND_ERROR_IS_FATAL ANY)
  list(POP_FRONT facts TORCH_VERSION TORCH_CUDA_VERSION)
  string(REGEX MATCH "^[0-9]+\\.[0-9]+" TORCH_MINOR "${TORCH_VERSION}")
  return(PROPAGATE TORCH_VERSION TORCH_MINOR TORCH_CUDA_VERSION)
endfunction()

# Defines torch_<minor> for each. The TORCH_ variables are left describing the last, which is the one
# that the choice of CUDA and the tests follow.
foreach(root IN LISTS torch_roots)
  set(TORCH_ROOT "${root}")
  read_torch_version("${root}")
  if(TORCH_MINOR VERSION_LESS oldest_torch)
    message(FATAL_ERROR "torch_ops needs PyTorch ${oldest_torch} or later, but found ${TORCH_VERSION}.")
  elseif(TORCH_MINOR VERSION_GREATER newest_tested_torch)
    message(WARNING "torch_ops has been tested with PyTorch up to ${newest_tested_torch}, but this is "
                    "${TORCH_VERSION}. `make test TORCH=${TORCH_MINOR}` checks it.")
  endif()
  message(STATUS "torch_ops: building against PyTorch ${TORCH_VERSION} in ${root}")
  list(APPEND TORCH_VERSIONS ${TORCH_VERSION})
  list(APPEND TORCH_MINORS ${TORCH_MINOR})
  # Installing another PyTorch rewrites this file, and so configures the build again.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${root}/version.py")

  set(torch torch_${TORCH_MINOR})
  add_library(${torch} INTERFACE)
  target_include_directories(${torch} SYSTEM INTERFACE "${root}/include" "${root}/include/torch/csrc/api/include")
  # With the version on their command line, its users are rebuilt whatever the headers' dates.
  target_compile_definitions(${torch} INTERFACE TORCH_OPS_BOUND_TO="${TORCH_VERSION}")
  target_link_directories(${torch} INTERFACE "${root}/lib")
  target_link_libraries(${torch} INTERFACE torch_cpu c10)
endforeach()

# Sets `answer` to what Python prints for these arguments, having imported that last PyTorch. pip's
# isolated builds hide it from the import path.
function(ask_torch answer arguments)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -W ignore -c
            "import os, sys; sys.path.append(os.path.dirname(sys.argv[1])); import torch; print(${arguments}, end='')"
            "${TORCH_ROOT}"
    OUTPUT_VARIABLE ${answer} COMMAND_ERROR_IS_FATAL ANY)
  return(PROPAGATE ${answer})
endfunction()

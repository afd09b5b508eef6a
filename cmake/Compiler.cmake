# Enables C++, or says plainly what is missing.
set(compiler_advice
  "torch_ops needs GCC 11 or later, or Clang 16 or later. Install one (on Debian or Ubuntu: apt install g++), or point CXX at it.")

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(FATAL_ERROR "No working C++ compiler was found. ${compiler_advice}")
endif()
enable_language(CXX)

set(compiler "${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "^GNU$|Clang")
  message(FATAL_ERROR "${compiler}, which is not supported in any version: the kernels are written "
                      "in GCC's and Clang's vector extensions. ${compiler_advice}")
elseif(CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11
       OR (CMAKE_CXX_COMPILER_ID MATCHES "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16))
  message(FATAL_ERROR "${compiler}, which is too old. ${compiler_advice}")
endif()

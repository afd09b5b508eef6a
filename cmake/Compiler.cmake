# Enables C++, or says plainly what is missing.
set(compiler_advice
  "torch_ops needs GCC 11 or later, or Clang 16 or later. Install one (on Debian or Ubuntu: apt install g++), or point CXX at it.")

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(FATAL_ERROR "No working C++ compiler was found. ${compiler_advice}")
endif()
enable_language(CXX)

if(NOT (CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 11)
   AND NOT (CMAKE_CXX_COMPILER_ID MATCHES "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 16))
  message(FATAL_ERROR
    "${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}, which is too old. ${compiler_advice}")
endif()

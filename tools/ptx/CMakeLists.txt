# The PTX interpreter. ptx.h describes it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(ptx OBJECT ${sources})
target_include_directories(ptx SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(ptx PRIVATE -march=native -fvect-cost-model=dynamic -fno-strict-aliasing -fno-math-errno
  -fno-semantic-interposition)

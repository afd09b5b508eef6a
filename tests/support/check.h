// All the framework that the C++ tests have. A program prints each test that passes, and stops at
// the first check that does not.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string_view>

#define CHECK_THAT(...) ((__VA_ARGS__) ? void() : ::tests::fail(__FILE__, __LINE__, #__VA_ARGS__))

namespace tests {

// Printed with a failure, for a test that runs many cases.
inline long case_number = 0;

[[noreturn]] inline void fail(const char* file, int line, const char* condition) {
  std::fprintf(stderr, "%s:%d: case %ld: failed: %s\n", file, line, case_number, condition);
  std::exit(1);
}

template <class Test>
void run(const char* name, const Test& test) {
  case_number = 0;
  test();
  std::printf("passed %s\n", name);
}

template <class Error = std::exception, class Call>
bool throws(std::string_view message, const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    return std::string_view(error.what()).find(message) != std::string_view::npos;
  }
  return false;
}

}  // namespace tests

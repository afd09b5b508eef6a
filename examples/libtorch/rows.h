// Tensors from the command line and to the terminal.
#pragma once

#include <ATen/ATen.h>

#include <iostream>
#include <string>
#include <vector>

// Of shape (1, 1, L).
inline at::Tensor read_row(char** first, char** last) {
  std::vector<float> numbers;
  for (; first != last; ++first) numbers.push_back(std::stof(*first));
  return at::tensor(numbers).view({1, 1, -1});
}

inline void print(const char* name, const at::Tensor& values) {
  std::cout << name << ':';
  for (const at::Tensor& value : values.flatten().unbind()) std::cout << ' ' << value.item<float>();
  std::cout << '\n';
}

// Pools a row of numbers and differentiates the result twice, with no Python.
#include <torch/csrc/autograd/autograd.h>
#include <torch_ops/torch_ops.h>

#include "rows.h"

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: second_derivative NUMBER...\n";
    return 2;
  }
  const at::Tensor x = read_row(argv + 1, argv + argc).requires_grad_();

  const at::Tensor y = torch_ops::max_pool(
      x, {.kernel_size = {2}, .stride = {1}, .auto_pad = torch_ops::AutoPad::same_upper});
  const at::Tensor first =
      torch::autograd::grad({y.square().sum()}, {x}, {}, {}, /*create_graph=*/true)[0];
  const at::Tensor second = torch::autograd::grad({first.square().sum()}, {x})[0];
  print("output", y);
  print("gradient", first);
  print("gradient of its squared norm", second);
}

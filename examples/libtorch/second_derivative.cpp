// Loads a scripted model, runs it on a row of numbers and differentiates it twice, with no Python.
#include <torch/csrc/autograd/autograd.h>
#include <torch/script.h>

#include "rows.h"

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: second_derivative MODEL NUMBER...\n";
    return 2;
  }
  const torch::Tensor x = read_row(argv + 2, argv + argc).requires_grad_();

  torch::jit::Module model = torch::jit::load(argv[1]);
  const torch::Tensor y = model.forward({x}).toTensor();
  const torch::Tensor first =
      torch::autograd::grad({y.square().sum()}, {x}, {}, {}, /*create_graph=*/true)[0];
  const torch::Tensor second = torch::autograd::grad({first.square().sum()}, {x})[0];
  print("output", y);
  print("gradient", first);
  print("gradient of its squared norm", second);
}

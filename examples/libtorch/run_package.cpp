// Loads an AOTInductor package and runs it on a row of numbers, with no Python.
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include "rows.h"

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: run_package PACKAGE NUMBER...\n";
    return 2;
  }
  torch::inductor::AOTIModelPackageLoader model(argv[1]);
  print("output", model.run({read_row(argv + 2, argv + argc)})[0]);
}

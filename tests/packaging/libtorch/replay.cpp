// Runs a release's scripted model on its saved inputs, and counts the results that are as saved.
#include <torch/script.h>

#include <fstream>
#include <iostream>
#include <iterator>

int main(int, char** argv) {
  const std::string release = argv[1];
  std::ifstream file(release + "/results.pt", std::ios::binary);
  const auto saved = torch::jit::pickle_load({std::istreambuf_iterator<char>(file), {}}).toTuple();
  const auto inputs = saved->elements()[0].toTuple()->elements().vec();
  const auto expected = saved->elements()[1].toList();

  const auto results = torch::jit::load(release + "/scripted.pt").forward(inputs).toTensorVector();
  int equal = 0;
  for (size_t i = 0; i < results.size(); ++i) equal += results[i].equal(expected.get(i).toTensor());
  std::cout << equal << " of " << expected.size() << '\n';
}

// The test reducers, through every CUDA strategy, on the interpreter.
#include "cuda/index/scatter.h"
#include "cuda/pool/forward.h"
#include "tests/kernels/cuda/buffers.h"
#include "tests/kernels/reducers.h"

using namespace torch_ops;
using namespace tests;

struct Cuda {
  using Math = torch_ops::cuda::ScalarMath;
  static constexpr bool kScattersSelections = false;

  template <bool kTracks, class R>
  static void pool(const R& reducer, const PoolGeometry& g, const float* input, float* output,
                   void* offsets) {
    with_arrays({reads("the input", input, input_size(g) * 4),
                 fills("the output", output, output_size(g) * 4),
                 fills("the offsets", offsets, offset_bytes(g))},
                [&] { torch_ops::cuda::pool<float, kTracks>(reducer, g, input, output, offsets); });
  }

  template <class R>
  static void scatter(const R& reducer, const GatherGeometry& g, const float* source,
                      const void* indices, float* result) {
    with_arrays({reads("the source", source, result_size(g) * 4),
                 reads("the indices", indices, index_bytes(g)),
                 fills("the result", result, params_size(g) * 4)},
                [&] { torch_ops::cuda::scatter(reducer, g, source, indices, result); });
  }
};

int main() {
  using enum Strategy;
  test_reducers<Cuda>({direct, strips, cubes, tiles, teams, bands, wide}, {sorted, assembled});
}

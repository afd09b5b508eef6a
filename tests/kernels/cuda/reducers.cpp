// The test reducers, through every CUDA strategy, on the host.
#include "tests/kernels/cuda/host.h"
// The kernels follow the definition of run_grid().
#include "cuda/index/scatter.h"
#include "cuda/pool/forward.h"
#include "tests/kernels/reducers.h"

using namespace torch_ops;

struct Cuda {
  using Math = cuda::ScalarMath;
  static constexpr bool kScattersSelections = false;

  template <bool kTracks, class R>
  static void pool(const R& reducer, const PoolGeometry& geometry, const float* input,
                   float* output, void* offsets) {
    cuda::pool<float, kTracks>(reducer, geometry, input, output, offsets);
  }

  template <class R>
  static void scatter(const R& reducer, const GatherGeometry& geometry, const float* source,
                      const void* indices, float* result) {
    cuda::scatter(reducer, geometry, source, indices, result);
  }
};

int main() {
  using enum Strategy;
  tests::test_reducers<Cuda>({direct, strips, teams, wide}, {sorted});
}

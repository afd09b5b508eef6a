// The test reducers, through every CPU strategy.
#include "tests/kernels/reducers.h"
#include "cpu/index/scatter.isa.h"
#include "cpu/pool/axes/forward.isa.h"
#include "cpu/pool/forward.isa.h"

using namespace torch_ops;
namespace kernels = cpu::TORCH_OPS_ISA;

struct Cpu {
  using Math = kernels::VectorMath;
  static constexpr bool kScattersSelections = true;

  template <bool kTracks, class R>
  static void pool(const R& reducer, const PoolGeometry& geometry, const float* input,
                   float* output, void* offsets) {
    const Reduction<R, kTracks> reduction{reducer};
    const kernels::PoolArrays<float> arrays(geometry, input, output, offsets);
    cpu::takes_axes(geometry, cpu::Direction::forward, kernels::kLanes<float>)
        ? kernels::pool_axes(reduction, geometry, arrays)
        : kernels::pool(reduction, geometry, arrays);
  }

  template <class R>
  static void scatter(const R& reducer, const GatherGeometry& geometry, const float* source,
                      const void* indices, float* result) {
    kernels::Scatter(Reduction<R>{reducer}, geometry, source, indices, result).run();
  }
};

int main() {
  using enum Strategy;
  tests::test_reducers<Cpu>({direct, direct_scalar, global, global_channels, rows, staged, axes},
                            {sorted, unsorted});
}

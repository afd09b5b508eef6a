// The test reducers, through every CPU strategy.
#include "tests/kernels/reducers.h"
#include "cpu/index/bag_reducer.isa.h"
#include "cpu/index/columns.isa.h"
#include "cpu/index/scatter.isa.h"
#include "cpu/pool/forward.isa.h"

using namespace torch_ops;
namespace kernels = cpu::TORCH_OPS_ISA;

struct Cpu {
  using Math = kernels::VectorMath;

  template <bool kTracks, class R>
  static void pool(const R& reducer, const PoolGeometry& geometry, const float* input,
                   float* output, void* offsets) {
    const Reduction<R, kTracks> reduction{reducer};
    const kernels::PoolArrays<float> arrays(geometry, input, output, offsets);
    kernels::pool(reduction, geometry, arrays, [&](Strategy strategy) {
      kernels::pool_generally(strategy, reduction, geometry, arrays);
    });
  }

  template <class R>
  static void scatter(const R& reducer, const GatherGeometry& geometry, const float* source,
                      const void* indices, float* result) {
    const Reduction<R> reduction{reducer};
    const bool follows_columns = geometry.slice.count() == 1 &&
                                 geometry.bags == GatherGeometry::kNoBags &&
                                 takes(Strategy::columns);
    if (follows_columns &&
        kernels::ColumnScatter(reduction, geometry, source, indices, result).run())
      return;
    kernels::Scatter(reduction, geometry, source, indices, nullptr, result).run();
  }

  template <class R>
  static void scatter_selection(const R& reducer, const GatherGeometry& geometry,
                                const float* source, const void* indices, float* result,
                                int64_t* winners) {
    const kernels::Buckets bins(geometry, indices, nullptr, /*bin_bits=*/0, /*sorts=*/true);
    kernels::BagReducer(Reduction<R, /*kTracks=*/true>{reducer},
                        geometry.dense_gather(geometry.lookups, geometry.lookups), source,
                        bins.entries(), bins.as_bags(), result, winners)
        .run();
  }

  template <class R>
  static void reduce_bags(const R& reducer, const GatherGeometry& geometry, const float* params,
                          const void* indices, float* result) {
    kernels::BagReducer(Reduction<R>{reducer}, geometry, params, indices,
                        kernels::GivenBags(geometry, nullptr), result, nullptr)
        .run();
  }
};

int main() {
  using enum Strategy;
  tests::test_reducers<Cpu>({direct, rows, staged, axes, runs, sliding},
                            {sorted, unsorted, columns});
}

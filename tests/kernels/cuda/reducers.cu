// The test reducers, through every CUDA strategy, on the interpreter.
#include "cuda/index/scatter/reduce.h"
#include "cuda/pool/forward.h"
#include "platform/cuda/errors.h"
#include "tests/kernels/reducers.h"
#include "tools/simulated_gpu/library/arrays.h"

using namespace torch_ops;
using namespace simulated_gpu;
using namespace tests;
using torch_ops::cuda::CellContest;
using torch_ops::cuda::CellReduction;

// What the binding would take from PyTorch.
namespace torch_ops::cuda {

CUstream_st* current_stream() {
  return nullptr;
}

void wait_for_stream() {}

void raise_error(int, const std::string& message) {
  throw ptx::Fault(message);
}

Allocation allocate_scratch(int64_t bytes) {
  return as_scratch({std::malloc(bytes), std::free}, bytes);
}

}  // namespace torch_ops::cuda

struct Cuda {
  using Math = torch_ops::cuda::ScalarMath;

  template <bool kTracks, class R>
  static void pool(const R& reducer, const PoolGeometry& g, const float* input, float* output,
                   void* offsets) {
    with_arrays({reads("the input", input, g.input_size() * 4),
                 fills("the output", output, g.output_size() * 4),
                 fills("the offsets", offsets, offset_bytes(g))},
                [&] { torch_ops::cuda::pool<float, kTracks>(reducer, g, input, output, offsets); });
  }

  template <class R>
  static void scatter(const R& reducer, const GatherGeometry& g, const float* source,
                      const void* indices, float* result) {
    with_arrays({reads("the source", source, result_size(g) * 4),
                 reads("the indices", indices, index_bytes(g)),
                 fills("the result", result, params_size(g) * 4)},
                [&] {
                  torch_ops::cuda::scatter<int32_t>(CellReduction<float, R>{{reducer}}, g, source,
                                                    indices, nullptr, result);
                });
  }

  template <class R>
  static void scatter_selection(const R& reducer, const GatherGeometry& g, const float* source,
                                const void* indices, float* result, int64_t* winners) {
    with_arrays({reads("the source", source, result_size(g) * 4),
                 reads("the indices", indices, index_bytes(g)),
                 fills("the result", result, params_size(g) * 4),
                 fills("the winners", winners, params_size(g) * 8)},
                [&] {
                  torch_ops::cuda::scatter<int32_t>(CellContest<float, R>{{{reducer}}}, g, source,
                                                    indices, nullptr, result, winners);
                });
  }

  template <class R>
  static void reduce_bags(const R& reducer, const GatherGeometry& g, const float* params,
                          const void* indices, float* result) {
    with_arrays(
        {reads("params", params, params_size(g) * 4), reads("the indices", indices, index_bytes(g)),
         fills("the result", result, result_size(g) * 4)},
        [&] {
          torch_ops::cuda::reduce_bags<int32_t>(CellReduction<float, R>{{reducer}}, g, params,
                                                indices, nullptr, result, nullptr);
        });
  }
};

int main() {
  using enum Strategy;
  test_reducers<Cuda>({direct, strips, cubes, tiles, teams, bands, wide},
                      {sorted, assembled, columns});
}

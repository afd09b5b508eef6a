// Forward pooling, written once for any *reduction*:
//
//   Total, Real                 a running result, and the type of a divisor
//   start(offset)               given the offset of the window's first real cell
//   add(total, cell, offset)    takes in the next real cell in row-major order
//   finish(total, divisor)      the output element
//   offsets                     if it has this member, each total's offset is written there
#pragma once

#include "cuda/kernels/pool_spans.h"

namespace torch_ops::cuda {

template <class Reduction>
concept TracksOffsets = requires(Reduction reduction) { reduction.offsets; };

template <class T, class Reduction, class Span, class Index>
struct Pool {
  static constexpr int N = Span::kOutputs;

  PoolShape<Index> shape;
  Reduction reduction;
  const T* input;
  T* output;

  TORCH_OPS_INLINE void operator()(Index item) const {
    const Site<Index> at = shape.output_site(item * N);
    const auto z_taps = shape.depth.real_taps(at.z);
    const auto y_taps = shape.height.real_taps(at.y);

    typename Reduction::Total totals[N];
#pragma unroll
    for (int slot = 0; slot < N; ++slot) {
      const auto x_taps = shape.width.real_taps(Span::column(at.x, slot));
      totals[slot] = reduction.start(shape.offset(z_taps.begin, y_taps.begin, x_taps.begin));
    }

#pragma unroll 1
    for (Index z_tap = z_taps.begin; z_tap < z_taps.end; ++z_tap) {
      const Index z = shape.depth.position(at.z, z_tap);
#pragma unroll 1
      for (Index y_tap = y_taps.begin; y_tap < y_taps.end; ++y_tap) {
        const Index y = shape.height.position(at.y, y_tap);
        const T* row = input + shape.input_element({at.plane, z, y, 0, at.lane});
        Span::for_each_cell(shape, row, at.x, [&](int slot, Index x_tap, T cell) {
          reduction.add(totals[slot], cell, shape.offset(z_tap, y_tap, x_tap));
        });
      }
    }
    write(item * N, at, totals);
  }

 private:
  TORCH_OPS_INLINE void write(Index first, const Site<Index>& at,
                              const typename Reduction::Total (&totals)[N]) const {
    using Real = typename Reduction::Real;
    Pack<T, N> results;
#pragma unroll
    for (int slot = 0; slot < N; ++slot) {
      const Real divisor = shape.template divisor<Real>(at.z, at.y, Span::column(at.x, slot));
      results[slot] = reduction.finish(totals[slot], divisor);
    }
    store(output + first, results);

    if constexpr (TracksOffsets<Reduction>) {
      Pack<int32_t, N> offsets;
#pragma unroll
      for (int slot = 0; slot < N; ++slot) offsets[slot] = totals[slot].offset;
      reduction.offsets.write(first, offsets);
    }
  }
};

// `make_reduction` is given an Index{}.
template <class T, class MakeReduction>
void pool(const PoolGeometry& geometry, const void* input, void* output,
          const MakeReduction& make_reduction) {
  with_span<T>(geometry, is_aligned(input), [&]<class Span, class Index>(Span, Index index) {
    using Body = Pool<T, decltype(make_reduction(index)), Span, Index>;
    launch(output_elements(geometry) / Span::kOutputs,
           Body{PoolShape<Index>(geometry), make_reduction(index), static_cast<const T*>(input),
                static_cast<T*>(output)});
  });
}

}  // namespace torch_ops::cuda

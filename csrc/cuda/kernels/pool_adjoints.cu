// Each thread owns input cells and collects from the windows that read them, in a fixed order. So
// there are no atomics and no zeroing pass.
#include "cuda/kernels/entry_points.h"
#include "cuda/kernels/pool_spans.h"

namespace torch_ops::cuda {
namespace {

// What a window gives to the cell at an offset: for an average, the same to each,
template <class Real>
struct EvenShare {
  Real value;
  TORCH_OPS_INLINE Real at(int32_t) const { return value; }
};

// and for a maximum, all to one. A bad offset matches no cell.
template <class Real>
struct WinnerShare {
  Real value;
  int32_t winner;
  TORCH_OPS_INLINE Real at(int32_t offset) const { return offset == winner ? value : 0; }
};

template <class T, bool kIsMax, class Span, class Index>
struct PoolAdjoint {
  using Real = Compute<T>;
  using Share = std::conditional_t<kIsMax, WinnerShare<Real>, EvenShare<Real>>;

  PoolShape<Index> shape;
  const T* grad;
  Offsets<const void> offsets;
  T* grad_input;

  struct WindowRow {
    const PoolAdjoint& body;
    Index plane, z, y, lane;

    template <int N>
    TORCH_OPS_INLINE Pack<Share, N> read(Index x) const {
      const Index first = body.shape.output_element({plane, z, y, x, lane});
      const auto values = convert<Real>(load<N>(body.grad + first));
      Pack<Share, N> shares;
      if constexpr (kIsMax) {
        const auto winners = body.offsets.template read<N>(first);
#pragma unroll
        for (int slot = 0; slot < N; ++slot) shares[slot] = {values[slot], winners[slot]};
      } else {
#pragma unroll
        for (int slot = 0; slot < N; ++slot) {
          // One reciprocal serves all the lanes of a pixel.
          const Real weight = 1 / body.shape.template divisor<Real>(z, y, Span::column(x, slot));
          shares[slot] = {values[slot] * weight};
        }
      }
      return shares;
    }
  };

  TORCH_OPS_INLINE void operator()(Index item) const {
    const Index first = item * Span::kInputs;
    const Site<Index> at = shape.input_site(first);
    Pack<Real, Span::kInputs> sums{};
    shape.depth.for_each_reader(at.z, [&](Index z, Index z_tap) {
      shape.height.for_each_reader(at.y, [&](Index y, Index y_tap) {
        const WindowRow windows{*this, at.plane, z, y, at.lane};
        Span::for_each_reader(shape, at.x, windows, [&](int slot, Index x_tap, Share share) {
          sums[slot] += share.at(shape.offset(z_tap, y_tap, x_tap));
        });
      });
    });
    store(grad_input + first, convert<T>(sums));
  }
};

template <class T, bool kIsMax>
void pool_adjoint(const PoolGeometry& geometry, const void* grad, const void* offsets,
                  void* grad_input) {
  const bool aligned = is_aligned(grad) && is_aligned(offsets);
  with_span<T>(geometry, aligned, [&]<class Span, class Index>(Span, Index) {
    launch(input_elements(geometry) / Span::kInputs,
           PoolAdjoint<T, kIsMax, Span, Index>{PoolShape<Index>(geometry),
                                               static_cast<const T*>(grad),
                                               {geometry, offsets},
                                               static_cast<T*>(grad_input)});
  });
}

}  // namespace

void window_select_adjoint(const PoolGeometry& geometry, Element element, const void* grad,
                           const void* offsets, void* grad_input) {
  with_float(element,
             [&]<class T>(T) { pool_adjoint<T, true>(geometry, grad, offsets, grad_input); });
}

void avg_pool_adjoint(const PoolGeometry& geometry, Element element, const void* grad,
                      void* grad_input) {
  with_float(element,
             [&]<class T>(T) { pool_adjoint<T, false>(geometry, grad, nullptr, grad_input); });
}

}  // namespace torch_ops::cuda

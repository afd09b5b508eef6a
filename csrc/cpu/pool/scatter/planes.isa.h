// The adjoint of a global average in channels-first: each plane is filled with one share.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/arrays.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Stored>
void fill_planes(const PoolGeometry& geometry, const AdjointArrays<Stored>& arrays) {
  announce(Strategy::global);
  using Number = Compute<Stored>;
  constexpr int N = kLanes<Number>;
  const int64_t pixels = geometry.input_pixels();
  Number divisor = 1;
  for (int a = 0; a < kPoolAxes; ++a) divisor *= static_cast<Number>(geometry.divisor_factor(a, 0));
  parallel_for(geometry.input_size(), 1, [=](Range some) {
    for (int64_t plane = some.begin / pixels; plane * pixels < some.end; ++plane) {
      const auto share =
          narrow<Stored>(splat<Vec<Number>>(load_one<Number>(arrays.grad + plane) / divisor));
      // It spills onto the next planes, as long as this thread will write them later.
      const int64_t end = least((plane + 1) * pixels, some.end);
      for (int64_t i = greatest(plane * pixels, some.begin); i < end; i += N) {
        prefetch(arrays.grad_input + i, kStreamAhead);
        i + N <= some.end ? store(arrays.grad_input + i, share)
                          : store_first(arrays.grad_input + i, share, some.end - i);
      }
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA

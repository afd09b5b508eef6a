// The adjoint of a global average in channels-first: each plane is filled with one share.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/global/pieces.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Stored>
void mean_adjoint_global(const PoolGeometry& geometry, const AdjointArrays<Stored>& arrays) {
  announce(Strategy::global);
  using Number = Compute<Stored>;
  constexpr int N = kLanes<Number>;
  const PlanePieces pieces(geometry);
  const auto divisor = global_divisor<Number>(geometry);
  parallel_for(pieces.count, pieces.plane_pixels / pieces.per_plane, [=](Range some) {
    for (int64_t piece = some.begin; piece < some.end; ++piece) {
      const auto [plane, pixels] = pieces[piece];
      const auto share =
          narrow<Stored>(splat<Vec<Number>>(load_one<Number>(arrays.grad + plane) / divisor));
      Stored* cells = arrays.grad_input + plane * pieces.plane_pixels + pixels.begin;
      const int64_t size = pixels.size();
      for (int64_t i = 0; i < size; i += N) {
        prefetch(cells + i, kStreamAhead);
        store(cells + least(i, size - N), share);
      }
    }
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA

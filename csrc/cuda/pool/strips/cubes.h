// 3x3x3 windows with stride 1. A thread takes its strip through a *stack* of planes, and keeps the
// two results that are still open, so it reads each plane once rather than three times.
#pragma once

#include "cuda/pool/strips/adjoint.h"
#include "cuda/pool/strips/forward.h"

namespace torch_ops::cuda {

template <int kChannels>
using CubeSlots = SlotsFor<kChannels, 2>;

template <int kChannels>
inline constexpr int kCubeRows = kChannels == 1 ? 4 : 2;

// For a result of so many rows.
template <int kChannels>
bool fits_cubes(const PoolGeometry& geometry, int64_t rows) {
  return fits_strips<CubeSlots<kChannels>, Square<3, 1>>(geometry) &&
         Square<3, 1>::matches(geometry.axes[0]) && rows >= kCubeRows<kChannels>;
}

// Each stack reads two planes too many, so they are as high as still fills the GPU.
inline int32_t planes_in_a_stack(int64_t depth, int64_t strips_in_all) {
  constexpr int64_t kFewest = 4;
  const int64_t wanted = ceil_div(kResidentThreads * depth, greatest(strips_in_all, 1));
  return static_cast<int32_t>(ceil_div(depth, least(wanted, ceil_div(depth, kFewest))));
}

template <class Reduction, class Slots, int kOutputs>
struct PoolCubes {
  using Window = Square<3, 1>;
  using Strips = PoolStrips<Reduction, Slots, Window, kOutputs>;
  using Totals = typename Strips::Totals;
  static constexpr int kResidentBlocks = Slots::kChannels > 1 || Reduction::kTracksOffsets ? 2 : 3;

  Strips strips;   // whose order numbers stacks
  int32_t planes;  // in a stack

  TORCH_OPS_DEVICE void operator()(int32_t item) const {
    const auto& [shape, order, writer, input] = strips;
    Site<int32_t> at = strips.site(item);
    const int32_t first = at.z * planes, end = lesser(first + planes, shape.depth.output.divisor);
    const int32_t plane_cells = offset_in<Window>(shape, 1, 0, 0);

    Totals older[kOutputs] = {}, newer[kOutputs] = {};
#pragma unroll 1
    for (at.z = first - 2; at.z < end; ++at.z) {
      const int32_t z = shape.depth.start(at.z) + 2;
      Totals plane[kOutputs];
      strips.clear(plane, at, /*z_tap=*/z < 0);
      if (shape.depth.contains(z)) strips.take_rows(plane, at, z, /*z_tap=*/0, /*first=*/0);
#pragma unroll
      for (int o = 0; o < kOutputs; ++o) writer.append(older[o], plane[o], 2 * plane_cells);
      if (at.z >= first) strips.write(older, at);
#pragma unroll
      for (int o = 0; o < kOutputs; ++o) {
        older[o] = newer[o];
        writer.append(older[o], plane[o], plane_cells);
        newer[o] = plane[o];
      }
    }
  }
};

template <class Shares, class Slots, int kCells>
struct AdjointCubes {
  using Strips = AdjointStrips<Shares, Slots, Square<3, 1>, kCells>;
  static constexpr int kResidentBlocks = Slots::kChannels > 1 ? 2 : 3;

  Strips strips;
  int32_t planes;

  TORCH_OPS_DEVICE void operator()(int32_t item) const {
    const Axis<int32_t>& depth = strips.reader.shape.depth;
    Site<int32_t> at = strips.reader.order.site(item);
    const int32_t y = strips.reader.first_row(at);
    const int32_t first = at.z * planes, end = lesser(first + planes, depth.input.divisor);

    typename Strips::Sums sums[3][kCells] = {};  // of plane z and the next two
#pragma unroll 1
    for (at.z = first - 2; at.z < end; ++at.z) {
      if (const int32_t z = at.z + depth.pad_before; is_within(z, depth.output.divisor))
        collect_winners<3>(strips.reader, {at, z, /*z_tap=*/0, y, /*first=*/-2}, sums);
      if (at.z >= first) strips.write(sums[0], at, y);
#pragma unroll
      for (int c = 0; c < kCells; ++c) {
        sums[0][c] = sums[1][c];
        sums[1][c] = sums[2][c];
        sums[2][c] = {};
      }
    }
  }
};

// These return false if the windows are not cubes.
template <int kChannels, class Reduction, class Cell>
bool pool_cubes(const PoolGeometry& geometry, const Reduction& reduction, const Cell* input,
                const Outputs<Cell>& outputs) {
  using Slots = CubeSlots<kChannels>;
  constexpr int kOutputs = kCubeRows<kChannels>;
  if (!fits_cubes<kChannels>(geometry, geometry.axes[1].output)) return false;
  announce(Strategy::cubes);
  const int64_t depth = geometry.axes[0].output;
  const int32_t planes =
      planes_in_a_stack(depth, geometry.output_size() / (kOutputs * Slots::kCount));
  const PoolCubes<Reduction, Slots, kOutputs> body{
      {geometry, ceil_div(depth, planes), reduction, input, outputs}, planes};
  launch(body.strips.items(), body);
  return true;
}

template <int kChannels, class T>
bool adjoint_cubes(const PoolGeometry& geometry, const WinnerShares<T, uint8_t>& shares,
                   T* grad_input) {
  using Slots = CubeSlots<kChannels>;
  constexpr int kCells = kCubeRows<kChannels>;
  if (!fits_cubes<kChannels>(geometry, geometry.axes[1].input)) return false;
  announce(Strategy::cubes);
  const int64_t depth = geometry.axes[0].input;
  const int32_t planes = planes_in_a_stack(depth, geometry.input_size() / (kCells * Slots::kCount));
  const AdjointCubes<WinnerShares<T, uint8_t>, Slots, kCells> body{
      {geometry, ceil_div(depth, planes), shares, grad_input}, planes};
  launch(body.strips.items(), body);
  return true;
}

}  // namespace torch_ops::cuda

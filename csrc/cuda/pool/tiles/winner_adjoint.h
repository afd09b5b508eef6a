// Max pool's adjoint at a cost that does not grow with the window. A block keeps the sums of its
// cells in shared memory, and adds each window's gradient to the one that won.
//
// No atomics are needed, because windows that are far enough apart share no cell. The staged
// windows are cut into *patches* of that size, and a thread's *job* is one patch in one slot. All
// threads step through their patches together, two windows at a time, so the order of every sum is
// fixed:
//
//   step   0 0 1 1 | 0 0 1 1 |      for 3x3 windows with stride 1
//          2 2 3 3 | 2 2 3 3 |
//          4 4 5 5 | 4 4 5 5 |
#pragma once

#include "cuda/pool/shares.h"
#include "cuda/pool/tiles/tiling.h"
#include "cuda/runtime/shared_array.h"
#include "cuda/simd/in_flight.h"

namespace torch_ops::cuda {

// Jobs are numbered [patch][side], where a side is a plane, a pack and a slot.
struct Patches {
  static constexpr int kThreads = 128;

  int32_t height, width;  // of one, in windows
  SmallDivider columns, sides;
  int32_t jobs;
  // Whole patches if it can be, so that the order of a sum does not depend on its side.
  int32_t jobs_in_a_round;

  Patches(const PoolAxis& down, const PoolAxis& across, const BoxSizes& staged, int slots)
      : height(static_cast<int32_t>(least(apart(down), staged[kHeight]))),
        width(static_cast<int32_t>(least(apart(across) + 1, staged[kWidth]))),
        columns(ceil_div(staged[kWidth], width)),
        sides(staged[kPlanes] * staged[kPacks] * slots),
        jobs(static_cast<int32_t>(ceil_div(staged[kHeight], height)) * columns.divisor *
             sides.divisor),
        jobs_in_a_round(kThreads - (sides.divisor < kThreads ? kThreads % sides.divisor : 0)) {}

  static int64_t apart(const PoolAxis& axis) { return ceil_div(axis.kernel, axis.stride); }

  // A step adds to a cell once, and the windows over the cell lie in two patches of a row.
  int64_t longest_sum() const { return int64_t{height} * (width / 2 + 2); }
};

template <class T, class Slots>
struct WinnerTiles {
  static constexpr int N = Slots::kCount;
  static constexpr int kThreads = Patches::kThreads;
  static constexpr int kResidentBlocks = 4;  // as many full tiles as an H100 holds

  PoolShape<int32_t> shape;
  Tiling<Slots::kChannels> tiling;
  Patches patches;
  SmallDivider kernel_width;
  SharedArray<Pack<T, N>> grads;
  SharedArray<Pack<uint8_t, N>> winners;
  int32_t sums_start;  // of a float for each owned element
  Slots slots;
  WinnerShares<T, uint8_t> shares;
  T* grad_input;

  TORCH_OPS_DEVICE void operator()(int32_t block) const {
    const Tile tile = tiling.tile(block);
    stage(tile);
    __syncthreads();
    for (int32_t round = 0; round < patches.jobs; round += patches.jobs_in_a_round)
      scatter(tile, round + this_thread(), lesser(round + patches.jobs_in_a_round, patches.jobs));
    write(tile);
  }

 private:
  // A barrier lies between any two views of different widths.
  template <class View>
  TORCH_OPS_DEVICE View* sums() const {
    return dynamic_shared<View>(sums_start);
  }

  TORCH_OPS_DEVICE void stage(const Tile& tile) const {
    const int32_t corner = shape.output_element(tile.staged);
    for_each_fetched<Slots::kChannels == 1 ? 3 : 4>(
        this_thread(), kThreads, tiling.staged.items,
        [&](int32_t item) { return shares.from(corner + tiling.staged.element(item)).read(slots); },
        [&](int32_t item, const auto& windows) {
          grads.set(item, windows.values);
          winners.set(item, windows.winners);
        });
#pragma unroll 1
    for (int32_t i = this_thread(); i < tiling.owned.items * (N / 4); i += kThreads)
      sums<float4>()[i] = {};
  }

  // A row of a patch's windows, in one slot.
  struct Row {
    int32_t first_window;  // among the staged elements
    int32_t count;
    int32_t top, left, bottom;  // of its first window, in the owned box. The last is clipped to it
    int32_t first_cell;         // the corner of its first window, among the sums
  };

  TORCH_OPS_DEVICE void scatter(const Tile& tile, int32_t job, int32_t end_of_round) const {
    const auto &owned = tiling.owned, &staged = tiling.staged;
    int32_t patch = job;
    const uint32_t side = peel(patch, patches.sides);
    const int32_t x = peel(patch, patches.columns) * patches.width, y = patch * patches.height;
    int32_t plane = side / N;
    const int32_t pack = peel(plane, staged.pixel);
    const auto element = [&](const auto& box, int32_t row, int32_t column) {
      return (plane * box.plane.divisor + row * box.row.divisor + column * box.pixel.divisor +
              pack) *
                 N +
             side % N;
    };

    Row row{.count = lesser(patches.width, staged.width - x),
            .top = shape.height.start(tile.staged.y + y) - tile.owned.y,
            .left = shape.width.start(tile.staged.x + x) - tile.owned.x};
    const int32_t rows = job < end_of_round ? staged.height - y : 0;
#pragma unroll 1
    for (int32_t r = 0; r < patches.height; ++r, row.top += shape.height.stride.divisor) {
      if (r >= rows) row.count = 0;
      row.first_window = element(staged, y + r, x);
      row.first_cell = element(owned, row.top, row.left);
      row.bottom = greater(lesser(row.top + shape.height.kernel.divisor, owned.height), 0);
#pragma unroll 1
      for (int32_t i = 0; i < patches.width; i += 2) {
        if (i < row.count) add_pair(row, i);
        __syncthreads();
      }
    }
  }

  struct Share {
    bool is_owned;
    int32_t cell;
    float sum;
  };

  TORCH_OPS_DEVICE Share share_of(const Row& row, int32_t i) const {
    const int32_t pixel = tiling.owned.pixel.divisor * N, window = row.first_window + i * pixel;
    int32_t down = winners.slot(window);
    const int32_t across = peel(down, kernel_width) + i * shape.width.stride.divisor;
    return {
        is_within(row.top + down, row.bottom) && is_within(row.left + across, tiling.owned.width),
        row.first_cell + down * (tiling.owned.row.divisor * N) + across * pixel,
        static_cast<float>(grads.slot(window))};
  }

  // Both sums are read before either is written, so that the two are in flight together.
  TORCH_OPS_DEVICE void add_pair(const Row& row, int32_t i) const {
    float* const cells = sums<float>();
    Share a = share_of(row, i), b = share_of(row, lesser(i + 1, row.count - 1));
    b.is_owned &= i + 1 < row.count;
    if (a.is_owned & b.is_owned & (a.cell == b.cell)) {
      a.sum += b.sum;
      b.is_owned = false;
    }
    const float a_before = a.is_owned ? cells[a.cell] : 0,
                b_before = b.is_owned ? cells[b.cell] : 0;
    if (a.is_owned) cells[a.cell] = a_before + a.sum;
    if (b.is_owned) cells[b.cell] = b_before + b.sum;
  }

  TORCH_OPS_DEVICE void write(const Tile& tile) const {
    const auto& box = tiling.owned;
    const int32_t corner = shape.input_element(tile.owned);
#pragma unroll 1
    for (int32_t item = this_thread(); item < box.items; item += kThreads) {
      if (shape.height.contains(tile.owned.y + box.y(item)) &&
          shape.width.contains(tile.owned.x + box.x(item)))
        slots.input.store(grad_input + (corner + box.element(item)),
                          convert<T>(Pack(sums<Pack<float, N>>()[item])));
    }
  }
};

// False if no tile fits.
template <class Slots, class T>
bool adjoint_tiles(const PoolGeometry& deep, const WinnerShares<T, uint8_t>& shares,
                   T* grad_input) {
  using Body = WinnerTiles<T, Slots>;
  constexpr int N = Slots::kCount;
  const std::optional<PoolGeometry> geometry = flat_and_undilated(deep);
  if (!geometry) return false;
  const std::optional<TilePlan> plan =
      plan_tiles<Slots>(*geometry, Dependence::on_windows,
                        {.staged = N * (sizeof(T) + 1), .owned = N * sizeof(float)}, sizeof(T));
  if (!plan) return false;
  const auto& [depth, height, width] = geometry->axes;
  const Patches patches(height, width, plan->staged, N);
  if (patches.longest_sum() > kLongestChain) return false;

  announce(Strategy::tiles);
  const decltype(Body::tiling) tiling(*plan, geometry->channels);
  const decltype(Body::grads) grads{0, tiling.staged.items};
  const decltype(Body::winners) winners{grads.end(), tiling.staged.items};
  launch_blocks(plan->tiles(),
                Body{PoolShape<int32_t>(*geometry), tiling, patches, SmallDivider(width.kernel),
                     grads, winners, winners.end(), Slots(*geometry), shares, grad_input},
                winners.end() + tiling.owned.items * N * sizeof(float));
  return true;
}

}  // namespace torch_ops::cuda

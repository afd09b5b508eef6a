// Windows of one or two dimensions, an axis at a time. A block stages a tile, reduces its rows
// across, and reduces those totals down. In that order the first of equal cells still wins.
//
// A *source* says what the cells are:
//
//   input                         the array that they are made from
//   stage(elements, y, x)         what shared memory keeps of a pixel's, as a Staged
//   lift(writer, staged, offset)  its totals
#pragma once

#include "cuda/pool/tiles/pass.h"
#include "cuda/pool/tiles/tiling.h"
#include "cuda/pool/writer.h"
#include "cuda/runtime/shared_array.h"
#include "cuda/simd/in_flight.h"

namespace torch_ops::cuda {

template <class Cell, int N>
struct InputCells {
  using Staged = Pack<Cell, N>;

  const Cell* input;

  TORCH_OPS_DEVICE Staged stage(const Staged& cells, int32_t, int32_t) const { return cells; }

  template <class Writer>
  TORCH_OPS_DEVICE auto lift(const Writer& writer, const Staged& cells, int32_t offset) const {
    return writer.lift(cells, offset);
  }
};

template <class Reduction, class Slots, class Source>
struct PoolTiles {
  using Totals = typename Writer<Reduction, Slots>::Totals;
  static constexpr int kResidentBlocks = Slots::kCount > 4 && sizeof(Totals) > kAccessBytes ? 3 : 4;

  PoolShape<int32_t> shape;
  Tiling<Slots::kChannels> tiling;
  Pass across, down;
  SharedArray<typename Source::Staged> cells;
  SharedArray<Totals> rows;  // [plane][staged row][owned column][pack]
  Writer<Reduction, Slots> writer;
  Source source;

  TORCH_OPS_DEVICE void operator()(int32_t block) const {
    const Tile tile = tiling.tile(block);
    stage(tile);
    __syncthreads();
    for (int32_t item = this_thread(); item < across.items; item += kBlockThreads)
      reduce_across(tile, item);
    __syncthreads();
    for (int32_t item = this_thread(); item < down.items; item += kBlockThreads)
      reduce_down(tile, item);
  }

 private:
  TORCH_OPS_DEVICE void stage(const Tile& tile) const {
    const int32_t corner = shape.input_element(tile.staged);
    for_each_fetched<4>(
        this_thread(), kBlockThreads, cells.size,
        [&](int32_t item) {
          return source.stage(
              writer.slots.input.load(source.input + (corner + tiling.staged.element(item))),
              tile.staged.y + tiling.staged.y(item), tile.staged.x + tiling.staged.x(item));
        },
        [&](int32_t item, const auto& staged) { cells.set(item, staged); });
  }

  TORCH_OPS_DEVICE void reduce_across(const Tile& tile, int32_t item) const {
    const Pass::Group group = across.group(item, shape.width, tile.owned.x, tile.staged.x);
    const int32_t packs = across.sides.divisor;
    const int32_t first = (group.line * across.owned + group.window) * packs + group.side;
    across.reduce(
        group, shape.width.kernel.divisor, writer, 1,
        [&](int32_t i, int32_t offset) { return source.lift(writer, cells[i], offset); },
        [&](int32_t i, const Totals& totals) { rows.set(first + i * packs, totals); });
  }

  TORCH_OPS_DEVICE void reduce_down(const Tile& tile, int32_t item) const {
    const Pass::Group group = down.group(item, shape.height, tile.owned.y, tile.staged.y);
    int32_t column = group.side;
    const int32_t pack = peel(column, across.sides);
    const Site<int32_t> at{tile.owned.plane + group.line, 0, tile.owned.y + group.window,
                           tile.owned.x + column, tile.owned.channel + pack * Slots::kChannels};
    if (at.x >= shape.width.output.divisor) return;
    const int32_t first = shape.output_element(at);
    const int32_t row_size = shape.width.output.divisor * shape.channels.divisor;
    const int32_t counted = shape.width.counted_taps(at.x);
    down.reduce(
        group, shape.height.kernel.divisor, writer, shape.width.kernel.divisor,
        [&](int32_t i, int32_t offset) { return writer.shifted(rows[i], offset); },
        [&](int32_t i, const Totals& totals) {
          writer.write(first + i * row_size, totals,
                       shape.template divisor<typename Reduction::Divisor>(
                           counted * shape.height.counted_taps(at.y + i)));
        });
  }
};

// False if no tile fits.
template <class Slots, class Reduction, class Source>
bool pool_tiles(const PoolGeometry& deep, const Reduction& reduction, const Source& source,
                const Outputs<typename Reduction::Cell>& outputs) {
  using Body = PoolTiles<Reduction, Slots, Source>;
  const std::optional<PoolGeometry> geometry = flat_and_undilated(deep);
  if (!geometry) return false;
  // Offsets are counted from the first of a group's windows, and must still fit in a pair.
  const auto& [depth, height, width] = geometry->axes;
  if ((height.kernel + kTrio) * width.kernel > kMostPairedCells) return false;
  const std::optional<TilePlan> plan = plan_tiles<Slots>(
      *geometry,
      [](const PoolAxis& axis) { return Dependence::on_cells(axis, windows_in_a_group(axis)); },
      {.staged = sizeof(typename Source::Staged), .between = sizeof(typename Body::Totals)},
      sizeof(typename Reduction::Cell));
  if (!plan) return false;

  announce(Strategy::tiles);
  const BoxSizes &owned = plan->owned, &staged = plan->staged;
  const int64_t lines = staged[kPlanes] * staged[kHeight],
                row_packs = owned[kWidth] * owned[kPacks];
  const decltype(Body::tiling) tiling(*plan, geometry->channels);
  const decltype(Body::cells) cells{0, tiling.staged.items};
  const Body body{PoolShape<int32_t>(*geometry),
                  tiling,
                  {width, lines, owned[kWidth], staged[kWidth], owned[kPacks]},
                  {height, owned[kPlanes], owned[kHeight], staged[kHeight], row_packs},
                  cells,
                  {cells.end(), static_cast<int32_t>(lines * row_packs)},
                  {*geometry, reduction, outputs},
                  source};
  launch_blocks(plan->tiles(), body, body.rows.end());
  return true;
}

}  // namespace torch_ops::cuda

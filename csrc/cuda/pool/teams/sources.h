// A *source* says what the terms of a team's window are. It has:
//
//   Slots, terms
//   kFewestAbreast                               for their terms to fill a cache line
//   reduce(shape, writer, window, first, step)   the total of every step-th term from first
#pragma once

#include "cuda/pool/slots.h"
#include "cuda/simd/in_flight.h"

namespace torch_ops::cuda {

inline constexpr int kTermsInFlight = 8;
inline constexpr int kLineBytes = 128;

// Any window. A term is one cell in each slot.
template <class Cell, class AnySlots, class Index>
struct WindowCells {
  using Slots = AnySlots;
  using Cells = Pack<Cell, Slots::kCount>;
  static constexpr int kFewestAbreast = kLineBytes / (Slots::kChannels * sizeof(Cell));

  const Cell* input;
  Index terms;
  bool are_runs;  // which spares the arithmetic

  WindowCells(const PoolGeometry& geometry, const Cell* input)
      : input(input),
        terms(static_cast<Index>(geometry.window_cells())),
        are_runs(windows_are_runs(geometry)) {}

  template <class Writer>
  TORCH_OPS_DEVICE auto reduce(const PoolShape<Index>& shape, const Writer& writer, Index window,
                               Index first, Index step) const {
    auto totals = writer.identity(0);
    const auto take = [&](Index offset, const Cells& cells) {
      writer.append(totals, writer.lift(cells, static_cast<int32_t>(offset)));
    };
    if (are_runs) {
      Index pixel = window * Slots::kChannels;
      const Index channel = peel(pixel, shape.channels);
      const Index run = pixel * terms * shape.channels.divisor + channel;
      for_each_fetched<Slots::kChannels == 1 ? kTermsInFlight / 2 : kTermsInFlight>(
          first, step, terms,
          [&](Index offset) {
            return writer.slots.input.load(input + (run + offset * shape.channels.divisor));
          },
          take);
    } else {
      const Site<Index> at = shape.output_site(window * Slots::kChannels);
      const WindowBox<Index> box = shape.box(at);
      const Cell* plane = input + shape.input_element({at.plane, 0, 0, 0, at.channel});
      totals = writer.identity(shape.first_real_offset(box));
      for_each_fetched<kTermsInFlight / 2>(
          first, step, terms,
          [&](Index offset) {
            Site<Index> cell{};
            const bool is_real = shape.move_to_cell(cell, box, offset);
            return Pair<bool, Cells>{
                is_real,
                writer.slots.input.load(plane + (is_real ? shape.input_element(cell) : 0))};
          },
          [&](Index offset, const auto& term) {
            if (term.first) take(offset, term.second);
          });
    }
    return totals;
  }
};

// Windows that are runs, with one channel. A term is an aligned pack, which may overhang them.
template <class Cell>
struct RunPacks {
  using Slots = AcrossChannels<1>;
  static constexpr int N = kPackSize<Cell>, kFewestAbreast = 1;

  const Cell* input;
  int32_t cells;
  int32_t terms =
      static_cast<int32_t>(ceil_div(cells, N));  // and one more if it starts within a pack

  static bool fits(const PoolGeometry& geometry, const Cell* input) {
    return windows_are_runs(geometry) && geometry.channels == 1 && is_aligned(input) &&
           geometry.input_size() % N == 0;
  }

  template <class Writer>
  TORCH_OPS_DEVICE auto reduce(const PoolShape<int32_t>&, const Writer& writer, int32_t window,
                               int32_t first, int32_t step) const {
    const int32_t overhang = window * cells & (N - 1);
    const Cell* packs = input + (window * cells - overhang);
    auto total = writer.identity(0);
    const auto take_packs = [&]<int kInFlight, bool kMayOverhang>() {
      for_each_fetched<kInFlight>(
          first * N, step * N, overhang + cells,
          [&](int32_t position) { return load<N>(packs + position); },
          [&](int32_t position, const Pack<Cell, N>& pack) {
            auto part = writer.identity(0);  // keeps the chain of merges short
#pragma unroll
            for (int slot = 0; slot < N; ++slot) {
              const int32_t offset = position - overhang + slot;
              if (!kMayOverhang || is_within(offset, cells))
                writer.append(part, writer.lift({pack[slot]}, offset));
            }
            writer.append(total, part);
          });
    };
    if (cells % N == 0) {
      take_packs.template operator()<kTermsInFlight, /*kMayOverhang=*/false>();
    } else {
      take_packs.template operator()<kTermsInFlight / 2, /*kMayOverhang=*/true>();
    }
    return total;
  }
};

// The totals that an earlier launch left, as [piece][output element].
template <class Total, class Index>
struct PieceTotals {
  using Slots = AcrossChannels<1>;
  static constexpr int kFewestAbreast = 4;  // they are still in the cache

  const Total* totals;
  Index outputs;
  Index terms;

  // There are no more members than pieces.
  template <class Writer>
  TORCH_OPS_DEVICE auto reduce(const PoolShape<Index>&, const Writer& writer, Index window,
                               Index first, Index step) const {
    using Totals = Pack<Total, 1>;
    Totals total;
    for_each_fetched<kTermsInFlight>(
        first, step, terms, [&](Index piece) { return load<1>(totals + piece * outputs + window); },
        [&](Index piece, const Totals& term) {
          if (piece == first) {
            total = term;
          } else {
            writer.combine(total, term);
          }
        });
    return total;
  }
};

}  // namespace torch_ops::cuda

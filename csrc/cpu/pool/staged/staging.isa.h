// Moves a tile from an array to its buffer (see tile_plan.h), lifting cells on the way.
#pragma once

#include "core/reducer.h"
#include "cpu/pool/staged/ways.isa.h"
#include "cpu/runtime/lookahead.isa.h"
#include "cpu/simd/elements.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Rows are read as whole vectors, past both their ends, and what is not theirs is masked off.
// A row's last store spills padding onto the start of the next, so that one comes later.
template <int kWays, class Stored, class Number, class Lift>
void stage_shuffled(const TileRows& tile, Rows rows, const Stored* array, Number* buffer,
                    Number identity, Lift lift, Lookahead& lookahead) {
  using V = Vec<Number>;
  constexpr int N = kLanes<Number>;
  constexpr int kStep = kWays * N;
  const Range real{tile.real_pixels.begin * tile.channels, tile.real_pixels.end * tile.channels};
  const int64_t origin = tile.origin;
  const int64_t way_pitch = tile.way_pitch;

  Lookahead ahead = lookahead;
  const auto move = [=, &ahead](TileRows::Row row, int64_t vector,
                                const auto& clean) TORCH_OPS_LAMBDA_INLINE {
    const Stored* from = array + (origin + row.in_array + vector * kStep);
    V v[kWays];
    TORCH_OPS_UNROLL for (int i = 0; i < kWays; ++i) {
      ahead.step();
      v[i] = clean(lift(load_as<V>(from + i * N)), i);
    }
    deal(v);
    Number* to = buffer + row.in_buffer + vector * N;
    TORCH_OPS_UNROLL for (int i = 0; i < kWays; ++i) store(to + i * way_pitch, v[i]);
  };
  const auto move_edge = [&](int64_t vector) TORCH_OPS_LAMBDA_INLINE {
    IntsFor<V> masks[kWays];
    TORCH_OPS_UNROLL for (int i = 0; i < kWays; ++i) {
      const int64_t first = vector * kStep + i * N;
      masks[i] = lane_mask<IntsFor<V>>({real.begin - first, real.end - first});
    }
    const V padding = splat<V>(identity);
    for (const TileRows::Row row : rows) {
      move(row, vector,
           [&](V v, int i) TORCH_OPS_LAMBDA_INLINE { return blend(masks[i], v, padding); });
    }
  };

  const int64_t vectors = ceil_div(tile.cells * tile.channels, N);
  const Range inner = Range{ceil_div(real.begin, kStep), real.end / kStep}.clipped(vectors);
  const auto as_is = [](V v, int) TORCH_OPS_LAMBDA_INLINE { return v; };
  for (int64_t vector = vectors - 1; vector >= inner.end; --vector) move_edge(vector);
  if (inner.size() > std::ssize(rows)) {
    for (const TileRows::Row row : rows) {
      for (int64_t vector = inner.begin; vector < inner.end; ++vector) move(row, vector, as_is);
    }
  } else {
    for (int64_t vector = inner.end - 1; vector >= inner.begin; --vector) {
      for (const TileRows::Row row : rows) move(row, vector, as_is);
    }
  }
  for (int64_t vector = inner.begin - 1; vector >= 0; --vector) move_edge(vector);
  lookahead = ahead;
}

// Pixel by pixel, in steps of V. Wider steps than one lane read and spill past each pixel.
template <class V, class Stored, class Number, class Lift>
void stage_pixels(const TileRows& tile, Rows rows, const Stored* array, Number* buffer,
                  Number identity, Lift lift, Lookahead& lookahead) {
  constexpr int N = kWidth<V>;
  const int64_t ways = tile.ways;
  const int64_t channels = tile.channels;
  const int64_t from_step = ways * tile.channels;
  const int64_t row_end = tile.cells * channels;
  const V padding = splat<V>(identity);
  Lookahead ahead = lookahead;
  for (int64_t way = 0; way < ways; ++way) {
    const Range real{ceil_div(tile.real_pixels.begin - way, ways),
                     ceil_div(tile.real_pixels.end - way, ways)};
    const int64_t first = tile.origin + (real.begin * ways + way) * tile.channels;
    for (const TileRows::Row row : rows) {
      Number* const to = buffer + row.in_buffer + way * tile.way_pitch;
      int64_t i = 0;
      for (; i < real.begin * channels; i += N) store(to + i, padding);
      i = real.begin * channels;
      for (int64_t at = first + row.in_array; i < real.end * channels;
           i += channels, at += from_step) {
        ahead.step();
        store(to + i, lift(load_as<V>(array + at)));
        if (channels > N) [[unlikely]] {
          for (int64_t channel = N; channel < channels; channel += N)
            store(to + i + channel, lift(load_as<V>(array + at + channel)));
        }
      }
      // With wide steps, at least once, so that only padding spill onto the next row.
      for (; i < row_end + (N > 1 ? 1 : 0); i += N) store(to + i, padding);
    }
  }
  lookahead = ahead;
}

// Fills the buffer from the array, with `identity` outside it.
template <class Stored, class Number, class Lift>
void stage(const TileRows& tile, const Stored* array, Number* buffer, Number identity, Lift lift,
           Lookahead& lookahead) {
  constexpr int N = kLanes<Number>;
  const int64_t row_size = tile.cells * tile.channels;
  const auto padding = splat<Vec<Number>>(identity);
  for (int64_t way = 0; way < tile.ways && !tile.padding_rows.empty(); ++way) {
    for (int64_t i = 0; i < row_size; i += N) {
      Number* const first = buffer + way * tile.way_pitch + i;
      for (const int64_t row : tile.padding_rows) store(first + row, padding);
    }
  }

  // Rows so near an end of the array that whole vectors would cross it are read exactly.
  const Rows rows = tile.real_rows;
  const int64_t row_span = tile.ways * (tile.cells * tile.channels + N);
  size_t first = 0;
  size_t last = rows.size();
  while (first < last && tile.origin + rows[first].in_array < 0) ++first;
  while (first < last && tile.origin + rows[last - 1].in_array + row_span > tile.array_size) --last;
  const auto stage_exactly = [&](Rows some) {
    if (!some.empty())
      stage_pixels<Vec<Number, 1>>(tile, some, array, buffer, identity, lift, lookahead);
  };

  const Rows inner = rows.subspan(first, last - first);
  const bool is_done = with_shuffled_ways(tile, [&](auto ways) {
    stage_shuffled<decltype(ways)::value>(tile, inner, array, buffer, identity, lift, lookahead);
  });
  if (!is_done && tile.channels == 1) {
    stage_exactly(inner);
  } else if (!is_done) {
    stage_pixels<Vec<Number>>(tile, inner, array, buffer, identity, lift, lookahead);
  }
  stage_exactly(rows.first(first));
  stage_exactly(rows.subspan(last));
}

// Every kernel that takes floats stages them, so staging.isa.cpp compiles that once.
extern template void stage(const TileRows&, const float*, float*, float, Unchanged, Lookahead&);
extern template void stage(const TileRows&, const BFloat16*, float*, float, Unchanged, Lookahead&);
extern template void stage(const TileRows&, const Float16*, float*, float, Unchanged, Lookahead&);
extern template void stage(const TileRows&, const double*, double*, double, Unchanged, Lookahead&);

}  // namespace torch_ops::cpu::TORCH_OPS_ISA

// Moves a tile between an array and its buffer (see tile_plan.h), converting elements on the way.
#pragma once

#include <span>

#include "cpu/pool/staged/tile_rows.h"
#include "cpu/runtime/lookahead.isa.h"
#include "cpu/simd/elements.isa.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

using Rows = std::span<const TileRows::Row>;

// Calls body(ways) if the rows are plain runs of elements that shuffles can deal out.
template <class Body>
TORCH_OPS_INLINE bool with_shuffled_ways(const TileRows& tile, const Body& body) {
  static_assert(kMaxShuffledStride == 4);
  if (tile.buffer_lanes != tile.array_lanes) return false;
  return (tile.ways == 1 || tile.array_lanes == 1) && with_constant<1, 2, 3, 4>(tile.ways, body);
}

// Rows are read as whole vectors, past both their ends, and what is not theirs is masked off.
// A row's last store spills neutral values onto the start of the next, so that one comes later.
template <int kWays, class Stored, class Lane>
void stage_shuffled(const TileRows& tile, Rows rows, const Stored* array, Lane* buffer,
                    Lane neutral, Lookahead& lookahead) {
  using V = Vec<Lane>;
  constexpr int N = kLanes<Lane>;
  constexpr int kStep = kWays * N;
  const Range real{tile.real_pixels.begin * tile.lanes, tile.real_pixels.end * tile.lanes};
  const int64_t origin = tile.origin;
  const int64_t way_pitch = tile.way_pitch;

  Lookahead ahead = lookahead;
  const auto move = [=, &ahead](TileRows::Row row, int64_t column,
                                const auto& clean) TORCH_OPS_LAMBDA_INLINE {
    const Stored* from = array + (origin + row.in_array + column * kStep);
    V v[kWays];
    unrolled<kWays>([&](auto i) TORCH_OPS_LAMBDA_INLINE {
      ahead.step();
      v[i] = clean(load_as<V>(from + i * N), i);
    });
    deal(v);
    Lane* to = buffer + row.in_buffer + column * N;
    unrolled<kWays>([&](auto i) TORCH_OPS_LAMBDA_INLINE { store(to + i * way_pitch, v[i]); });
  };
  const auto move_edge = [&](int64_t column) TORCH_OPS_LAMBDA_INLINE {
    IntsFor<V> masks[kWays];
    unrolled<kWays>([&](auto i) TORCH_OPS_LAMBDA_INLINE {
      const int64_t first = column * kStep + i * N;
      masks[i] = lane_mask<IntsFor<V>>({real.begin - first, real.end - first});
    });
    const V padding = splat<V>(neutral);
    for (const TileRows::Row row : rows) {
      move(row, column,
           [&](V v, int i) TORCH_OPS_LAMBDA_INLINE { return blend(masks[i], v, padding); });
    }
  };

  const int64_t columns = ceil_div(tile.cells * tile.lanes, N);
  const Range inner = Range{ceil_div(real.begin, kStep), real.end / kStep}.clipped(columns);
  const auto as_is = [](V v, int) TORCH_OPS_LAMBDA_INLINE { return v; };
  for (int64_t column = columns - 1; column >= inner.end; --column) move_edge(column);
  if (inner.size() > std::ssize(rows)) {
    for (const TileRows::Row row : rows) {
      for (int64_t column = inner.begin; column < inner.end; ++column) move(row, column, as_is);
    }
  } else {
    for (int64_t column = inner.end - 1; column >= inner.begin; --column) {
      for (const TileRows::Row row : rows) move(row, column, as_is);
    }
  }
  for (int64_t column = inner.begin - 1; column >= 0; --column) move_edge(column);
  lookahead = ahead;
}

// Pixel by pixel, in steps of V. Wider steps than one lane read and spill past each pixel.
template <class V, class Stored, class Lane>
void stage_pixels(const TileRows& tile, Rows rows, const Stored* array, Lane* buffer, Lane neutral,
                  Lookahead& lookahead) {
  constexpr int N = kWidth<V>;
  const int64_t ways = tile.ways;
  const int64_t lanes = tile.lanes;
  const int64_t from_step = ways * tile.array_lanes;
  const int64_t to_step = tile.buffer_lanes;
  const int64_t row_end = tile.cells * to_step;
  const V padding = splat<V>(neutral);
  Lookahead ahead = lookahead;
  for (int64_t way = 0; way < ways; ++way) {
    const Range real{ceil_div(tile.real_pixels.begin - way, ways),
                     ceil_div(tile.real_pixels.end - way, ways)};
    const int64_t first = tile.origin + (real.begin * ways + way) * tile.array_lanes;
    for (const TileRows::Row row : rows) {
      Lane* const to = buffer + row.in_buffer + way * tile.way_pitch;
      int64_t i = 0;
      for (; i < real.begin * to_step; i += N) store(to + i, padding);
      i = real.begin * to_step;
      for (int64_t at = first + row.in_array; i < real.end * to_step;
           i += to_step, at += from_step) {
        ahead.step();
        store(to + i, load_as<V>(array + at));
        if (lanes > N) [[unlikely]] {
          for (int64_t lane = N; lane < lanes; lane += N)
            store(to + i + lane, load_as<V>(array + at + lane));
        }
      }
      // With wide steps, at least once, so that only neutral values spill onto the next row.
      for (; i < row_end + (N > 1 ? 1 : 0); i += N) store(to + i, padding);
    }
  }
  lookahead = ahead;
}

// Fills the buffer from the array, with `neutral` outside it.
template <class Stored, class Lane>
void stage(const TileRows& tile, const Stored* array, Lane* buffer, Lane neutral,
           Lookahead& lookahead) {
  constexpr int N = kLanes<Lane>;
  const int64_t row_size = tile.cells * tile.buffer_lanes;
  const auto padding = splat<Vec<Lane>>(neutral);
  for (int64_t way = 0; way < tile.ways && !tile.padding_rows.empty(); ++way) {
    for (int64_t i = 0; i < row_size; i += N) {
      Lane* const column = buffer + way * tile.way_pitch + i;
      for (const int64_t row : tile.padding_rows) store(column + row, padding);
    }
  }

  // Rows so near an end of the array that whole vectors would cross it are read exactly.
  const Rows rows = tile.real_rows;
  const int64_t row_span = tile.ways * (tile.cells * tile.array_lanes + N);
  size_t first = 0;
  size_t last = rows.size();
  while (first < last && tile.origin + rows[first].in_array < 0) ++first;
  while (first < last && tile.origin + rows[last - 1].in_array + row_span > tile.array_size) --last;
  const auto stage_exactly = [&](Rows some) {
    if (!some.empty()) stage_pixels<Vec<Lane, 1>>(tile, some, array, buffer, neutral, lookahead);
  };

  const Rows inner = rows.subspan(first, last - first);
  const bool shuffled = with_shuffled_ways(tile, [&](auto ways) {
    stage_shuffled<decltype(ways)::value>(tile, inner, array, buffer, neutral, lookahead);
  });
  if (!shuffled && tile.buffer_lanes == 1) {
    stage_exactly(inner);
  } else if (!shuffled) {
    stage_pixels<Vec<Lane>>(tile, inner, array, buffer, neutral, lookahead);
  }
  stage_exactly(rows.first(first));
  stage_exactly(rows.subspan(last));
}

template <int kWays, class Stored, class Lane>
void unstage_shuffled(const TileRows& tile, const Lane* buffer, Stored* array,
                      Lookahead& lookahead) {
  using V = Vec<Lane>;
  constexpr int N = kLanes<Lane>;
  constexpr int kStep = kWays * N;
  const Rows rows = tile.real_rows;
  const int64_t size = tile.real_pixels.end * tile.lanes;
  const int64_t way_pitch = tile.way_pitch;
  Stored* const origin = array + tile.origin;

  Lookahead ahead = lookahead;
  const auto move = [=, &ahead](TileRows::Row row, int64_t column,
                                const auto& put) TORCH_OPS_LAMBDA_INLINE {
    const Lane* from = buffer + row.in_buffer + column * N;
    V v[kWays];
    unrolled<kWays>([&](auto i) TORCH_OPS_LAMBDA_INLINE { v[i] = load<V>(from + i * way_pitch); });
    interleave(v);
    Stored* to = origin + row.in_array + column * kStep;
    unrolled<kWays>([&](auto i) TORCH_OPS_LAMBDA_INLINE {
      ahead.step();
      put(to, i * N, narrow<Stored>(v[i]));
    });
  };

  const int64_t whole = size / kStep;
  if (whole > 0) {
    for (const TileRows::Row row : rows) {
      for (int64_t column = 0; column < whole; ++column) {
        move(row, column,
             [](Stored* to, int at, auto v) TORCH_OPS_LAMBDA_INLINE { store(to + at, v); });
      }
    }
  }
  if (const int64_t rest = size - whole * kStep; rest > 0) {
    for (const TileRows::Row row : rows) {
      move(row, whole, [rest](Stored* to, int at, auto v) TORCH_OPS_LAMBDA_INLINE {
        if (at < rest) store_first(to + at, v, least(rest - at, N));
      });
    }
  }
  lookahead = ahead;
}

template <class Stored, class Lane>
void unstage_pixels(const TileRows& tile, const Lane* buffer, Stored* array, Lookahead& lookahead) {
  const int64_t lanes = tile.lanes;
  const int64_t from_step = tile.buffer_lanes;
  const int64_t to_step = tile.ways * tile.array_lanes;
  Lookahead ahead = lookahead;
  for (int64_t way = 0; way < tile.ways; ++way) {
    const int64_t cells = ceil_div(tile.real_pixels.end - way, tile.ways);
    for (const TileRows::Row row : tile.real_rows) {
      const Lane* from = buffer + row.in_buffer + way * tile.way_pitch;
      int64_t at = tile.origin + row.in_array + way * tile.array_lanes;
      for (int64_t cell = 0; cell < cells; ++cell, from += from_step, at += to_step) {
        ahead.step();
        if (lanes == 1) {
          store_one(array + at, *from);
        } else {
          store_run(array + at, from, lanes);
        }
      }
    }
  }
  lookahead = ahead;
}

// Writes the tile's own cells of the array, and no others.
template <class Stored, class Lane>
void unstage(const TileRows& tile, const Lane* buffer, Stored* array, Lookahead& lookahead) {
  const bool shuffled = with_shuffled_ways(tile, [&](auto ways) {
    unstage_shuffled<decltype(ways)::value>(tile, buffer, array, lookahead);
  });
  if (!shuffled) unstage_pixels(tile, buffer, array, lookahead);
}

// The same for the output side, which has one phase. It spares compiling the other strides.
template <class Stored, class Lane>
void unstage_output(const TileRows& tile, const Lane* buffer, Stored* array, Lookahead& lookahead) {
  if (tile.buffer_lanes == tile.array_lanes) {
    unstage_shuffled<1>(tile, buffer, array, lookahead);
  } else {
    unstage_pixels(tile, buffer, array, lookahead);
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA

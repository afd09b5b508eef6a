// Moves a tile from its buffer (see tile_plan.h) to an array, converting elements on the way.
#pragma once

#include "cpu/pool/staged/ways.isa.h"
#include "cpu/runtime/lookahead.isa.h"
#include "cpu/simd/elements.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <int kWays, class Stored, class Number>
void unstage_shuffled(const TileRows& tile, const Number* buffer, Stored* array,
                      Lookahead& lookahead) {
  using V = Vec<Number>;
  constexpr int N = kLanes<Number>;
  constexpr int kStep = kWays * N;
  const Rows rows = tile.real_rows;
  const int64_t size = tile.real_pixels.end * tile.channels;
  const int64_t way_pitch = tile.way_pitch;
  Stored* const origin = array + tile.origin;

  Lookahead ahead = lookahead;
  const auto move = [=, &ahead](TileRows::Row row, int64_t vector,
                                const auto& put) TORCH_OPS_LAMBDA_INLINE {
    const Number* from = buffer + row.in_buffer + vector * N;
    V v[kWays];
    TORCH_OPS_UNROLL for (int i = 0; i < kWays; ++i) v[i] = load<V>(from + i * way_pitch);
    interleave(v);
    Stored* to = origin + row.in_array + vector * kStep;
    TORCH_OPS_UNROLL for (int i = 0; i < kWays; ++i) {
      ahead.step();
      put(to, i * N, narrow<Stored>(v[i]));
    }
  };

  const int64_t whole = size / kStep;
  if (whole > 0) {
    for (const TileRows::Row row : rows) {
      for (int64_t vector = 0; vector < whole; ++vector) {
        move(row, vector,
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

template <class Stored, class Number>
void unstage_pixels(const TileRows& tile, const Number* buffer, Stored* array,
                    Lookahead& lookahead) {
  const int64_t channels = tile.channels;
  const int64_t to_step = tile.ways * channels;
  Lookahead ahead = lookahead;
  for (int64_t way = 0; way < tile.ways; ++way) {
    const int64_t cells = ceil_div(tile.real_pixels.end - way, tile.ways);
    for (const TileRows::Row row : tile.real_rows) {
      const Number* from = buffer + row.in_buffer + way * tile.way_pitch;
      int64_t at = tile.origin + row.in_array + way * channels;
      for (int64_t cell = 0; cell < cells; ++cell, from += channels, at += to_step) {
        ahead.step();
        if (channels == 1) {
          store_one(array + at, *from);
        } else {
          store_run(array + at, from, channels);
        }
      }
    }
  }
  lookahead = ahead;
}

// Writes the tile's own cells of the array, and no others.
template <class Stored, class Number>
void unstage(const TileRows& tile, const Number* buffer, Stored* array, Lookahead& lookahead) {
  const bool shuffled = with_shuffled_ways(tile, [&](auto ways) {
    unstage_shuffled<decltype(ways)::value>(tile, buffer, array, lookahead);
  });
  if (!shuffled) unstage_pixels(tile, buffer, array, lookahead);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA

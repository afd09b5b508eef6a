// The last of single elements, as unpooling has them, without races and without a zeroing pass. A
// block owns a *tile*: a run of the output. A first launch finds the span of the input whose
// indices reach each tile, which is short if they came from a pool. In the second, a block reads
// its span and notes in shared memory the *owner* of each cell, which is the last input to name it.
#pragma once

#include "core/gather_geometry.h"
#include "cuda/runtime/launch.h"
#include "cuda/simd/divider.h"
#include "cuda/simd/in_flight.h"
#include "cuda/simd/pack.h"

namespace torch_ops::cuda {

inline constexpr int kTileCells = 4096;
inline constexpr int kIndicesInFlight = 8;

// Both ends only ever fall, from all ones, which is an empty span.
struct Span {
  int64_t begin, inverted_end;
};

// The cell of the output that each input names.
template <class Index>
struct Targets {
  const int64_t* indices;
  Divider<Index> lookups, columns;
  Index inputs, size;

  Targets(const GatherGeometry& geometry, const int64_t* indices)
      : indices(indices),
        lookups(greatest(geometry.lookups, 1)),
        columns(geometry.index.columns),
        inputs(static_cast<Index>(geometry.tables() * geometry.lookups)),
        size(static_cast<Index>(geometry.index.axes.count())) {}

  TORCH_OPS_DEVICE int64_t index(Index input) const { return read_only(indices + input); }

  TORCH_OPS_DEVICE Index cell(Index input, int64_t index) const {
    const Index row = lookups.quotient(input) * size + static_cast<Index>(index);
    const Index cell = row * columns.divisor + peel(input, columns);
    return is_within(index, size) ? cell : Index{IndexRule::kNowhere};
  }
};

// A warp takes a run of inputs, and makes one report to each tile that they reach.
template <class Index>
struct FindSpans {
  static constexpr int kWarpInputs = kWarpThreads * kIndicesInFlight;
  static constexpr int kBlockInputs = kBlockThreads * kIndicesInFlight;

  Targets<Index> targets;
  Span* spans;
  int64_t* first_bad;
  std::byte* zeroed;  // if not null, an input-shaped array to clear at each bad index
  int32_t element_bytes;

  TORCH_OPS_DEVICE void operator()(Index block) const {
    const int32_t lane = this_thread() % kWarpThreads;
    const Index first = block * kBlockInputs + this_thread() / kWarpThreads * kWarpInputs;
    const Index end = lesser(first + kWarpInputs, targets.inputs);
    const auto input_at = [&](int i) { return lesser(first + i * kWarpThreads + lane, end - 1); };
    int64_t indices[kIndicesInFlight];
    uint32_t tiles[kIndicesInFlight];
#pragma unroll
    for (int i = 0; i < kIndicesInFlight; ++i) indices[i] = targets.index(input_at(i));
#pragma unroll
    for (int i = 0; i < kIndicesInFlight; ++i) {
      const Index cell = targets.cell(input_at(i), indices[i]);
      tiles[i] = cell == IndexRule::kNowhere ? kNoTile : static_cast<uint32_t>(cell / kTileCells);
      if (cell == IndexRule::kNowhere) report_bad(input_at(i));
    }
    while (first < end) {
      uint32_t own = kNoTile;
#pragma unroll
      for (const uint32_t tile : tiles) own = min(own, tile);
      const uint32_t lowest = least_in_warp(own);
      if (lowest == kNoTile) return;
#pragma unroll
      for (uint32_t& tile : tiles) tile = tile == lowest ? kNoTile : tile;
      if (lane < 2) keep_least(&spans[lowest].begin + lane, lane == 0 ? first : ~end);
    }
  }

 private:
  static constexpr uint32_t kNoTile = UINT32_MAX;

  TORCH_OPS_DEVICE void report_bad(Index input) const {
    keep_least(first_bad, input);
#pragma unroll 1
    for (int32_t i = 0; zeroed != nullptr && i < element_bytes; ++i)
      zeroed[int64_t{input} * element_bytes + i] = {};
  }
};

template <class Index>
struct Tiles {
  Targets<Index> targets;
  const Span* spans;

  // Calls lose(input) once for each input whose cell a later one names too.
  template <class Lose>
  TORCH_OPS_DEVICE const Index* find_owners(Index tile, const Lose& lose) const {
    constexpr int N = kPackSize<Index>;
    __shared__ Pack<Index, N> packs[kTileCells / N];
    const Span span = read_only(spans + tile);
    Pack<Index, N> nobody;
#pragma unroll
    for (Index& owner : nobody.slots) owner = IndexRule::kNowhere;
#pragma unroll
    for (int i = 0; i < kTileCells / N; i += kBlockThreads) packs[i + this_thread()] = nobody;
    __syncthreads();
    Index* owners = packs[0].slots;
    for_each_fetched<kIndicesInFlight, Index>(
        static_cast<Index>(greatest(span.begin, 0)) + this_thread(), kBlockThreads,
        static_cast<Index>(~span.inverted_end), [&](Index input) { return targets.index(input); },
        [&](Index input, int64_t index) {
          const Index cell = targets.cell(input, index) - tile * kTileCells;
          if (!is_within(cell, kTileCells)) return;
          const Index rival = keep_greatest(owners + cell, input);
          if (rival != IndexRule::kNowhere) lose(lesser(rival, input));
        });
    __syncthreads();
    return owners;
  }
};

template <class Word, class Index>
struct FillTiles {
  static constexpr int N = kPackSize<Index>;
  static constexpr int kPacks = kTileCells / N / kBlockThreads;

  Tiles<Index> tiles;
  const Word* input;
  Word* output;
  Index outputs;

  TORCH_OPS_DEVICE void operator()(Index tile) const {
    const auto* owners =
        reinterpret_cast<const Pack<Index, N>*>(tiles.find_owners(tile, [](Index) {}));
    Pack<Word, N> words[kPacks] = {};
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const Pack<Index, N> owner = owners[i * kBlockThreads + this_thread()];
#pragma unroll
      for (int slot = 0; slot < N; ++slot) {
        if (owner[slot] != IndexRule::kNowhere) words[i][slot] = read_only(input + owner[slot]);
      }
    }
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const Index first = tile * kTileCells + (i * kBlockThreads + this_thread()) * N;
      if (first + N <= outputs) {
        store(output + first, words[i]);
        continue;
      }
#pragma unroll
      for (int slot = 0; slot < N - 1; ++slot) {
        if (first + slot < outputs) output[first + slot] = words[i][slot];
      }
    }
  }
};

template <class Word, class Index>
struct CollectTiles {
  Tiles<Index> tiles;
  const Word* grad;
  Word* grad_input;
  Index outputs;

  TORCH_OPS_DEVICE void operator()(Index tile) const {
    constexpr int kCells = kTileCells / kBlockThreads;
    Word words[kCells];
#pragma unroll
    for (int i = 0; i < kCells; ++i)
      words[i] = read_only(
          grad + lesser(tile * kTileCells + i * kBlockThreads + this_thread(), outputs - 1));
    const Index* owners = tiles.find_owners(tile, [&](Index input) { grad_input[input] = {}; });
#pragma unroll
    for (int i = 0; i < kCells; ++i) {
      const Index owner = owners[i * kBlockThreads + this_thread()];
      if (owner != IndexRule::kNowhere) grad_input[owner] = words[i];
    }
  }
};

// Finds the spans, and then calls second_launch(count, tiles). Returns whether a check found no bad
// index.
template <class Launch>
bool run_tiles(const GatherGeometry& geometry, const int64_t* indices, int64_t element_bytes,
               void* zeroed, bool checks, const Launch& second_launch) {
  const int64_t tiles = ceil_div(geometry.tables() * geometry.index.bins(), kTileCells);
  const Scratch<Span> spans(tiles + 1);
  int64_t* first_bad = &spans.get()[tiles].begin;
  fill_bytes(spans.get(), -1, (tiles + 1) * sizeof(Span));
  const int64_t largest =
      greatest(geometry.tables() * geometry.lookups, geometry.tables() * geometry.index.bins());
  with_index(is_narrow(largest), [&]<class Index>(Index) {
    const Targets<Index> targets(geometry, indices);
    launch_blocks(ceil_div(geometry.tables() * geometry.lookups, FindSpans<Index>::kBlockInputs),
                  FindSpans<Index>{targets, spans.get(), first_bad, static_cast<std::byte*>(zeroed),
                                   static_cast<int32_t>(element_bytes)});
    second_launch(tiles, Tiles<Index>{targets, spans.get()});
  });
  return !checks || read_range_check(first_bad) < 0;
}

}  // namespace torch_ops::cuda

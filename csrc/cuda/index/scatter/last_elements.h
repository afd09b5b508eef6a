// The last of single elements, as unpooling has them, without races and without a zeroing pass. A
// block owns a *tile*: a run of the output. A first launch finds the span of the input whose
// indices reach each tile, which is short if they came from a pool. In the second, a block reads
// its span and notes in shared memory the *owner* of each cell, which is the last input to name it.
//
// With shuffled indices every tile would read them all. So a tile with a long span is *scattered*,
// and two launches in between find its owners in global memory. With no such tile, they do nothing.
// To keep that memory small, a large output is filled in *rounds*, which take turns with it.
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

  TORCH_OPS_DEVICE static Span empty() { return {-1, -1}; }
  TORCH_OPS_DEVICE int64_t size() const { return ~inverted_end - begin; }
};

// What the launches learn beside the spans. It follows them, so that one fill sets all to ones.
struct Findings {
  int64_t first_bad, none_is_scattered;
};
static_assert(sizeof(Findings) == sizeof(Span));

// In the adjoint, the gradients of the inputs that own no cell are cleared.
struct Losers {
  std::byte* gradients;  // null in the forward pass
  int32_t element_bytes;

  TORCH_OPS_DEVICE void add(int64_t input) const {
#pragma unroll 1
    for (int32_t i = 0; gradients != nullptr && i < element_bytes; ++i)
      gradients[input * element_bytes + i] = {};
  }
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
  Losers losers;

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
    losers.add(input);
  }
};

// Those of one round.
template <class Index>
struct Tiles {
  Targets<Index> targets;
  const Span* spans;
  Index first, count;
  int64_t longest_span;     // of a tile that is not scattered
  Index* scattered_owners;  // for every cell of the round, but set only in those that are

  TORCH_OPS_DEVICE bool is_scattered(const Span& span) const { return span.size() > longest_span; }

  // Calls lose(input) once for each input whose cell a later one names too.
  template <class Lose>
  TORCH_OPS_DEVICE const Index* find_owners(Index tile, const Lose& lose) const {
    constexpr int N = kPackSize<Index>;
    __shared__ Pack<Index, N> packs[kTileCells / N];
    Span span = read_only(spans + tile);
    Pack<Index, N> nobody;
#pragma unroll
    for (Index& owner : nobody.slots) owner = IndexRule::kNowhere;
#pragma unroll
    for (int i = 0; i < kTileCells / N; i += kBlockThreads) packs[i + this_thread()] = nobody;
    if (is_scattered(span)) {
#pragma unroll 1
      for (int i = this_thread(); i < kTileCells / N; i += kBlockThreads)
        packs[i] = load<N>(scattered_owners + ((tile - first) * kTileCells + i * N));
      span = Span::empty();
    }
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

// A warp takes a tile.
template <class Index>
struct ClearScattered {
  Tiles<Index> tiles;
  int64_t* none_is_scattered;

  TORCH_OPS_DEVICE void operator()(int64_t thread) const {
    const int64_t tile = thread / kWarpThreads;
    if (!tiles.is_scattered(read_only(tiles.spans + tiles.first + tile))) return;
    *none_is_scattered = false;
    for (int32_t cell = this_thread() % kWarpThreads; cell < kTileCells; cell += kWarpThreads)
      tiles.scattered_owners[tile * kTileCells + cell] = IndexRule::kNowhere;
  }
};

// No more threads than a GPU holds, since they usually have nothing to do.
template <class Index>
struct ClaimScattered {
  Tiles<Index> tiles;
  const int64_t* none_is_scattered;
  Losers losers;

  TORCH_OPS_DEVICE void operator()(Index thread) const {
    if (*none_is_scattered) return;
    const Targets<Index>& targets = tiles.targets;
    for (Index input = thread; input < targets.inputs; input += kResidentThreads) {
      const Index cell = targets.cell(input, targets.index(input));
      const Index in_round = cell - tiles.first * kTileCells;
      if (in_round < 0 || in_round / kTileCells >= tiles.count) continue;
      if (!tiles.is_scattered(tiles.spans[cell / kTileCells])) continue;
      const Index rival = keep_greatest(tiles.scattered_owners + in_round, input);
      if (rival != IndexRule::kNowhere) losers.add(lesser(rival, input));
    }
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

  TORCH_OPS_DEVICE void operator()(Index block) const {
    const Index tile = tiles.first + block;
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
  static constexpr int kResidentBlocks = sizeof(Index) == 8 ? 3 : 4;

  Tiles<Index> tiles;
  const Word* grad;
  Word* grad_input;
  Index outputs;

  TORCH_OPS_DEVICE void operator()(Index block) const {
    const Index tile = tiles.first + block;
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

// Finds the spans. Each round then finds any scattered tiles' owners, and calls last_launch(tiles).
// Returns whether a check found no bad index.
template <class Launch>
bool run_tiles(const GatherGeometry& geometry, const int64_t* indices, Losers losers, bool checks,
               const Launch& last_launch) {
  const int64_t inputs = geometry.tables() * geometry.lookups, bins = geometry.index.bins();
  const int64_t count = ceil_div(geometry.tables() * bins, kTileCells);
  const Scratch<Span> spans(count + 1);
  auto* const findings = reinterpret_cast<Findings*>(spans.get() + count);
  fill_bytes(spans.get(), -1, (count + 1) * sizeof(Span));

  with_index(is_narrow(greatest(inputs, geometry.tables() * bins)), [&]<class Index>(Index) {
    using Find = FindSpans<Index>;
    // Together, the tiles that are not scattered read at most this many indices for each input or
    // each cell, whichever are more.
    constexpr int64_t kMostReads = 8;
    const int64_t longest_span = kMostReads * greatest(kTileCells, inputs / count);
    const int64_t tables_in_a_tile = kTileCells / bins + 2;
    const bool may_scatter =
        least(tables_in_a_tile * geometry.lookups + 2 * Find::kWarpInputs, inputs) > longest_span;
    // A round may read every index, so there are few. Each is long enough to repay its launches.
    constexpr int64_t kMostRounds = 8, kTilesWorthARound = 4096;
    const int64_t rounds = may_scatter ? least(ceil_div(count, kTilesWorthARound), kMostRounds) : 1;
    const int64_t round_tiles = ceil_div(count, rounds);
    const Scratch<Index> owners(may_scatter ? round_tiles * kTileCells : 0);
    const Targets<Index> targets(geometry, indices);

    launch_blocks(ceil_div(inputs, Find::kBlockInputs),
                  Find{targets, spans.get(), &findings->first_bad, losers});
    for (int64_t first = 0; first < count; first += round_tiles) {
      const int64_t taken = least(round_tiles, count - first);
      const Tiles<Index> tiles{
          targets,      spans.get(), static_cast<Index>(first), static_cast<Index>(taken),
          longest_span, owners.get()};
      if (may_scatter) {
        launch(taken * kWarpThreads, ClearScattered<Index>{tiles, &findings->none_is_scattered});
        launch(least(inputs, kResidentThreads),
               ClaimScattered<Index>{tiles, &findings->none_is_scattered, losers});
      }
      last_launch(tiles);
    }
  });
  return !checks || read_range_check(&findings->first_bad) < 0;
}

}  // namespace torch_ops::cuda

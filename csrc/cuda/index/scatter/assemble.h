// The scatter of single elements, which would each cost a whole sector in global memory. A block
// assembles a piece of one table in shared memory, from a copy there of the table's source, and
// stores it flat.
#pragma once

#include <cub/block/block_scan.cuh>

#include "cuda/index/bags/run_total.h"
#include "cuda/index/scatter/groups.h"
#include "cuda/runtime/launch.h"
#include "cuda/simd/divider.h"

namespace torch_ops::cuda {

template <class Reduction>
struct AssemblePieces {
  using Cell = typename Reduction::Cell;
  using Single = Slotwise<Reduction, 1>;

  static constexpr int kThreads = 128;
  static constexpr int kResidentBlocks = kIsPair<typename Reduction::Total> ? 6 : 8;
  static constexpr int N = kPackSize<Cell>;
  static constexpr int kMostLookups = (16 << 10) / sizeof(Cell);
  static constexpr int kMostPieceBins = (24 << 10) / sizeof(Cell);

  using Partial = RunTotal<Reduction>;
  using Scan = cub::BlockScan<Partial, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;

  Single single;
  Divider<int32_t> pieces, outer;
  int32_t lookups, origin_count, bins, piece_bins, padded_count;
  const int32_t *keys, *origins;
  const Cell* source;
  Cell* result;

  static bool fits(const Extents& extents) {
    return extents.slice == 1 && greatest(extents.lookups, extents.origins) <= kMostLookups;
  }

  // A table must be work for a block. Every piece reads all its lookups, so it may not be too
  // empty.
  static bool pays(const Extents& extents) {
    return extents.bins + extents.lookups >= 4 * kThreads && extents.bins <= 64 * extents.lookups;
  }

  TORCH_OPS_DEVICE void operator()(int32_t block) const {
    int32_t table = block;
    const int32_t first_bin = peel(table, pieces) * piece_bins;
    const int32_t size = lesser(piece_bins, bins - first_bin);
    // The piece lies among packs as it will in the result.
    const int32_t start = table * bins + first_bin, skew = start & (N - 1);
    Cell* const packs = dynamic_shared<Cell>();
    Cell* const cells = packs + piece_bins + N;

    copy_source(source + table * origin_count, cells);
    const Slotwise<Reduction, N> slotwise{single.reduction};
    for (int32_t i = this_thread() * N; i < skew + size; i += kThreads * N) {
      store(packs + i, slotwise.finish(slotwise.identity()));
    }
    __syncthreads();
    const int32_t entry = outer.quotient(table);
    reduce_runs(entry, entry * (bins + 1) + first_bin, size, cells, packs + skew);
    store_flat(packs, skew, skew + size, result + (start - skew));
  }

 private:
  TORCH_OPS_DEVICE void copy_source(const Cell* from, Cell* cells) const {
#pragma unroll 1
    for (int32_t first = this_thread(); first < origin_count; first += kSpan * kThreads) {
      Cell loaded[kSpan];
#pragma unroll
      for (int i = 0; i < kSpan; ++i) {
        loaded[i] = read_only(from + lesser(first + i * kThreads, origin_count - 1));
      }
#pragma unroll
      for (int i = 0; i < kSpan; ++i) {
        if (first + i * kThreads < origin_count) cells[first + i * kThreads] = loaded[i];
      }
    }
  }

  // Spans are aligned, so they may take in other batch entries' lookups. Those miss the piece.
  TORCH_OPS_DEVICE void reduce_runs(int32_t entry, int32_t first_key, int32_t size,
                                    const Cell* cells, Cell* piece) const {
    __shared__ typename Scan::TempStorage storage;
    const typename Partial::Extend extend{single};
    Partial open{-1, single.identity()};
    auto carry_over = [&](const Partial& last) {
      const Partial before = open;
      open = extend(open, last);
      return before;
    };

    const int32_t end = (entry + 1) * lookups;
#pragma unroll 1
    for (int32_t round = entry * lookups & -kSpan; round < end; round += kThreads * kSpan) {
      const int32_t first = lesser(round + this_thread() * kSpan, padded_count - kSpan);
      const auto span_keys = load<kSpan>(keys + first);
      const auto span_origins = load<kSpan>(origins + first);
      const int32_t key_after = read_only(keys + lesser(first + kSpan, padded_count - 1));
      Partial partials[kSpan];
#pragma unroll
      for (int i = 0; i < kSpan; ++i) {
        partials[i] = {span_keys[i], single.lift({cells[span_origins[i]]})};
      }
      Scan(storage).InclusiveScan(partials, partials, extend, carry_over);
#pragma unroll
      for (int i = 0; i < kSpan; ++i) {
        const bool ends_run = span_keys[i] != (i + 1 < kSpan ? span_keys[i + 1] : key_after);
        const int32_t bin = span_keys[i] - first_key;
        if (ends_run && is_within(bin, size)) piece[bin] = partials[i].finish(single);
      }
      __syncthreads();
    }
  }

  // Cells [begin, end) of two aligned arrays. `begin` is in the first pack.
  TORCH_OPS_DEVICE static void store_flat(const Cell* from, int32_t begin, int32_t end, Cell* to) {
    const int32_t whole_begin = begin == 0 ? 0 : N, whole_end = end & -N;
#pragma unroll 4
    for (int32_t i = whole_begin + this_thread() * N; i < whole_end; i += kThreads * N) {
      store(to + i, *reinterpret_cast<const Pack<Cell, N>*>(from + i));
    }
    const int32_t early = begin + this_thread(),
                  late = greater(whole_begin, whole_end) + this_thread();
    if (early < lesser(whole_begin, end)) to[early] = from[early];
    if (late < end) to[late] = from[late];
  }
};

template <class Reduction, class Cell>
void assemble(const Reduction& reduction, const Extents& extents,
              const LabelledLookups<int32_t>& sorted, const Cell* source, Cell* result) {
  using Body = AssemblePieces<Reduction>;
  const int64_t pieces = ceil_div(extents.bins, Body::kMostPieceBins);
  const int64_t piece_bins = round_up(ceil_div(extents.bins, pieces), Body::N);
  launch_blocks(extents.batch * extents.outer * pieces,
                Body{.single = {reduction},
                     .pieces = Divider<int32_t>(pieces),
                     .outer = Divider<int32_t>(extents.outer),
                     .lookups = static_cast<int32_t>(extents.lookups),
                     .origin_count = static_cast<int32_t>(extents.origins),
                     .bins = static_cast<int32_t>(extents.bins),
                     .piece_bins = static_cast<int32_t>(piece_bins),
                     .padded_count = static_cast<int32_t>(sorted.padded_count),
                     .keys = sorted.keys.get(),
                     .origins = sorted.origins.get(),
                     .source = source,
                     .result = result},
                (piece_bins + Body::N + extents.origins) * int64_t{sizeof(Cell)});
}

}  // namespace torch_ops::cuda

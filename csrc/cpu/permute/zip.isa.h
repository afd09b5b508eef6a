// Interleaving `length` words from each of several streams into one packed run, or the reverse.
// Last vectors and tiles overlap their neighbours, so nothing outside the arrays is touched.
#pragma once

#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Packs or unpacks kCount vectors. `at(is_packed, i)` says where each one is.
template <bool kPacks, int kCount, int N, class Word, class At>
TORCH_OPS_INLINE void zip_vectors(const Word* from, Word* to, const At& at) {
  using V = Vec<Word, N>;
  const auto opens_line = [](int i) { return i * sizeof(V) % kCacheLine == 0; };
  V v[kCount];
  TORCH_OPS_UNROLL for (int i = 0; i < kCount; ++i) {
    if (kPacks || opens_line(i)) prefetch(from + at(!kPacks, i), kStreamAhead);
    v[i] = load<V>(from + at(!kPacks, i));
  }
  if constexpr (kCount == N) {
    transpose(v);
  } else {
    kPacks ? interleave(v) : deal(v);
  }
  TORCH_OPS_UNROLL for (int i = 0; i < kCount; ++i) {
    if (!kPacks || opens_line(i)) prefetch(to + at(kPacks, i), kStreamAhead);
    store(to + at(kPacks, i), v[i]);
  }
}

// Where the streams start, and how far both sides move on from one zip to the next.
struct Streams {
  const int64_t* starts;
  int64_t ways;
  int64_t from_step, to_step;
};

template <class Word>
using Zipper = void (*)(const Word* from, Word* to, const Streams& streams, int64_t length,
                        int64_t zips);

// A vector from every stream at once.
template <bool kPacks, int kWays, int N, class Word>
void zip_all(const Word* from, Word* to, const Streams& streams, int64_t length, int64_t zips) {
  const int64_t from_step = streams.from_step, to_step = streams.to_step;
  int64_t starts[kWays];
  TORCH_OPS_UNROLL for (int way = 0; way < kWays; ++way) starts[way] = streams.starts[way];
  for (; zips > 0; --zips, from += from_step, to += to_step) {
    for (int64_t next = 0; next < length; next += N) {
      const int64_t i = least(next, length - N);
      zip_vectors<kPacks, kWays, N>(from, to, [&](bool is_packed, int way) TORCH_OPS_LAMBDA_INLINE {
        return is_packed ? i * kWays + way * N : starts[way] + i;
      });
    }
  }
}

// Any number of streams, by transposing N by N tiles, in the order of the packed run.
template <bool kPacks, int N, class Word>
void zip_tiles(const Word* from, Word* to, const Streams& streams, int64_t length, int64_t zips) {
  const Streams own = streams;
  for (; zips > 0; --zips, from += own.from_step, to += own.to_step) {
    for (int64_t next = 0; next < length; next += N) {
      const int64_t i = least(next, length - N);
      for (int64_t next_way = 0; next_way < own.ways; next_way += N) {
        const int64_t way = least(next_way, own.ways - N);
        zip_vectors<kPacks, N, N>(from, to, [&](bool is_packed, int row) TORCH_OPS_LAMBDA_INLINE {
          return is_packed ? (i + row) * own.ways + way : own.starts[way + row] + i;
        });
      }
    }
  }
}

// Streams of three words, such as RGB pixels, by transposing 4 by 4 tiles. That reaches a word past
// each stream, which a later zip must own. None follows the last, so it is moved exactly.
template <bool kPacks, class Word>
void zip_triples(const Word* from, Word* to, const Streams& streams, int64_t, int64_t zips) {
  using V = Vec<Word, 4>;
  const Streams own = streams;
  for (; zips > 1; --zips, from += own.from_step, to += own.to_step) {
    for (int64_t next = 0; next < own.ways; next += 4) {
      const int64_t way = least(next, own.ways - 4);
      int64_t starts[4];
      V v[4];
      TORCH_OPS_UNROLL for (int i = 0; i < 4; ++i) {
        starts[i] = own.starts[way + i];
        v[i] = load<V>(from + (kPacks ? starts[i] : least(i, 2) * own.ways + way));
      }
      prefetch(from + (kPacks ? starts[3] : 3 * way), kStreamAhead);
      prefetch(to + (kPacks ? 3 * way : starts[3]), kStreamAhead);
      transpose(v);
      constexpr int kStores = kPacks ? 3 : 4;
      TORCH_OPS_UNROLL for (int i = 0; i < kStores; ++i) {
        store(to + (kPacks ? i * own.ways + way : starts[i]), v[i]);
      }
    }
  }
  for (int64_t i = 0; i < 3 * own.ways; ++i) {
    const int64_t in_stream = own.starts[i / 3] + i % 3;
    const int64_t in_run = i % 3 * own.ways + i / 3;
    store(to + (kPacks ? in_run : in_stream), load<Word>(from + (kPacks ? in_stream : in_run)));
  }
}

// For zips of at least `length`, or of exactly that if they are pixels. Null if none fits.
template <bool kPacks, class Word>
Zipper<Word> widest_zipper(int64_t ways, int64_t length, bool are_pixels) {
  constexpr int N = kLanes<Word>;
  if constexpr (sizeof(Word) <= 4) {
    if (are_pixels && length == 3 && ways >= 4) return zip_triples<kPacks, Word>;
  }
  if (length >= N && ways == 2) return zip_all<kPacks, 2, N, Word>;
  if (length >= N && ways == 3) return zip_all<kPacks, 3, N, Word>;
  if (length >= N && ways == 4) return zip_all<kPacks, 4, N, Word>;
  if constexpr (N >= 8) {
    if (least(ways, length) >= 8) return zip_tiles<kPacks, 8, Word>;
  }
  if constexpr (N >= 4 && sizeof(Word) > 1) {
    if (least(ways, length) >= 4) return zip_tiles<kPacks, 4, Word>;
    if (length >= 4 && ways == 2) return zip_all<kPacks, 2, 4, Word>;
    if (length >= 4 && ways == 3) return zip_all<kPacks, 3, 4, Word>;
  }
  return nullptr;
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA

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
  unrolled<kCount>([&](auto i) TORCH_OPS_LAMBDA_INLINE {
    if (kPacks || opens_line(i)) prefetch(from + at(!kPacks, i), kStreamAhead);
    v[i] = load<V>(from + at(!kPacks, i));
  });
  if constexpr (kCount == N) {
    transpose(v);
  } else {
    kPacks ? interleave(v) : deal(v);
  }
  unrolled<kCount>([&](auto i) TORCH_OPS_LAMBDA_INLINE {
    if (!kPacks || opens_line(i)) prefetch(to + at(kPacks, i), kStreamAhead);
    store(to + at(kPacks, i), v[i]);
  });
}

// A vector from every stream at once.
template <int kWays, int N>
struct ZipAll {
  template <bool kPacks, class Word>
  TORCH_OPS_INLINE void run(const Word* from, Word* to, const int64_t* streams,
                            int64_t length) const {
    int64_t starts[kWays];
    unrolled<kWays>([&](auto way) TORCH_OPS_LAMBDA_INLINE { starts[way] = streams[way]; });
    for (int64_t next = 0; next < length; next += N) {
      const int64_t i = least(next, length - N);
      zip_vectors<kPacks, kWays, N>(from, to, [&](bool is_packed, int way) TORCH_OPS_LAMBDA_INLINE {
        return is_packed ? i * kWays + way * N : starts[way] + i;
      });
    }
  }
};

// Any number of streams, by transposing N by N tiles, in the order of the packed run.
template <int N>
struct ZipTiles {
  int64_t ways;

  template <bool kPacks, class Word>
  TORCH_OPS_INLINE void run(const Word* from, Word* to, const int64_t* streams,
                            int64_t length) const {
    for (int64_t next = 0; next < length; next += N) {
      const int64_t i = least(next, length - N);
      for (int64_t next_way = 0; next_way < ways; next_way += N) {
        const int64_t way = least(next_way, ways - N);
        zip_vectors<kPacks, N, N>(from, to, [&](bool is_packed, int row) TORCH_OPS_LAMBDA_INLINE {
          return is_packed ? (i + row) * ways + way : streams[way + row] + i;
        });
      }
    }
  }
};

// Streams of three words, such as RGB pixels, by transposing 4 by 4 tiles. This one does reach a
// word past each stream, so the caller must own that word, and write it later.
template <bool kPacks, class Word>
TORCH_OPS_INLINE void zip_triples(const Word* from, Word* to, const int64_t* streams,
                                  int64_t ways) {
  using V = Vec<Word, 4>;
  for (int64_t next = 0; next < ways; next += 4) {
    const int64_t way = least(next, ways - 4);
    int64_t starts[4];
    V v[4];
    unrolled<4>([&](auto i) TORCH_OPS_LAMBDA_INLINE {
      starts[i] = streams[way + i];
      v[i] = load<V>(from + (kPacks ? starts[i] : least(i, 2) * ways + way));
    });
    prefetch(from + (kPacks ? starts[3] : 3 * way), kStreamAhead);
    prefetch(to + (kPacks ? 3 * way : starts[3]), kStreamAhead);
    transpose(v);
    unrolled<kPacks ? 3 : 4>([&](auto i) TORCH_OPS_LAMBDA_INLINE {
      store(to + (kPacks ? i * ways + way : starts[i]), v[i]);
    });
  }
}

// Calls body(zipper) with the widest that fits, if any does.
template <class Word, class Body>
TORCH_OPS_INLINE bool with_zipper(int64_t ways, int64_t length, const Body& body) {
  const auto all = [&]<int N>() {
    return [&](auto count) { body(ZipAll<decltype(count)::value, N>()); };
  };
  if constexpr (std::is_integral_v<Word>) {
    constexpr int N = kLanes<Word>;
    if (length >= N && with_constant<2, 3, 4>(ways, all.template operator()<N>())) return true;
    if constexpr (N >= 8) {
      if (least(ways, length) >= 8) return body(ZipTiles<8>{ways}), true;
    }
    if constexpr (N >= 4 && sizeof(Word) > 1) {
      if (least(ways, length) >= 4) return body(ZipTiles<4>{ways}), true;
      return length >= 4 && with_constant<2, 3>(ways, all.template operator()<4>());
    }
  }
  return false;
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA

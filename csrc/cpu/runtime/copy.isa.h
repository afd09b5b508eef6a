// Copying many runs of one length, where a call to memcpy would cost more than the copy.
#pragma once

#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// For runs of exactly kChunk bytes or, with kTwice, of less than twice that.
template <int kChunk, bool kTwice>
struct ShortCopy {
  static constexpr bool kIsShort = true, kIsWord = !kTwice && kChunk <= 16;
  int64_t bytes;

  TORCH_OPS_INLINE int64_t size() const { return kTwice ? bytes : kChunk; }

  TORCH_OPS_INLINE void operator()(char* to, const char* from) const {
    std::memcpy(to, from, kChunk);
    if constexpr (kTwice) std::memcpy(to + bytes - kChunk, from + bytes - kChunk, kChunk);
  }

  // Also prefetches the run that starts `ahead` bytes after `from`.
  TORCH_OPS_INLINE void operator()(char* to, const char* from, int64_t ahead) const {
    prefetch(from, ahead);
    if constexpr (kTwice) prefetch(from, ahead + bytes - 1);
    (*this)(to, from);
  }
};

// For runs of a cache line or more.
struct LongCopy {
  static constexpr bool kIsShort = false;
  int64_t bytes;

  TORCH_OPS_INLINE void operator()(char* to, const char* from, int64_t ahead) const {
    const int64_t last = bytes - kCacheLine;
    for (int64_t i = 0; i < last; i += kCacheLine) line(to + i, from + i, ahead);
    line(to + last, from + last, ahead);
  }

 private:
  TORCH_OPS_INLINE static void line(char* to, const char* from, int64_t ahead) {
    prefetch(from, ahead);
    prefetch(to, kStreamAhead);
    TORCH_OPS_UNROLL for (int i = 0; i < kCacheLine / kVectorBytes; ++i) {
      store(to + i * kVectorBytes, load<Vec<uint8_t>>(from + i * kVectorBytes));
    }
  }
};

// Calls body(copy) with the copier for runs of `bytes`, which is at least 1.
template <int kChunk = kCacheLine / 2, class Body>
TORCH_OPS_INLINE void with_copier(int64_t bytes, const Body& body) {
  if constexpr (2 * kChunk == kCacheLine) {
    if (bytes >= kCacheLine) return body(LongCopy{bytes});
  }
  if (bytes == kChunk) return body(ShortCopy<kChunk, false>{bytes});
  if constexpr (kChunk > 1) {
    if (bytes > kChunk) return body(ShortCopy<kChunk, true>{bytes});
    with_copier<kChunk / 2>(bytes, body);
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA

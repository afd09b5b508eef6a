// Depth and space for channels-last images of few channels, such as RGB. A depth pixel fits in two
// registers, so each row of its block is one permutation of them. Only AVX-512 has a permutation
// that is chosen at run time, and the masked loads that make it safe.
#pragma once

#ifdef __AVX512F__
#include "cpu/permute/rearrangement.h"
#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Every element is moved as 16-bit parts, and sizes here count those.
template <bool kToSpace>
class PixelPermutation {
  using Word = uint16_t;
  static constexpr int N = kLanes<Word>;
  static constexpr int kMaxRows = 4;

 public:
  static bool fits(const Rearrangement& job) {
    const BlockGeometry& g = job.geometry;
    const int64_t pixel = g.channels * job.element_bytes / 2;
    return job.element_bytes % 2 == 0 && g.channels_last && g.blocks[0] * g.blocks[1] <= kMaxRows &&
           g.blocks[2] * pixel <= N && g.block_cells() * pixel <= 2 * N;
  }

  explicit PixelPermutation(const Rearrangement& job) {
    const BlockGeometry& g = job.geometry;
    const int64_t parts = job.element_bytes / 2;
    rows_ = g.blocks[0] * g.blocks[1];
    run_ = job.row().space_step * parts;
    pixel_ = job.row().depth_step * parts;
    for (int64_t row = 0; row < rows_; ++row) {
      row_addresses_[row] = job.space_address(row * g.blocks[2]) * parts;
      for (int half = 0; half < 2; ++half) picks_[row][half] = lane_numbers<Vec<Word>>();
      for (int64_t i = 0; i < run_; ++i) {
        const int64_t cell = row * g.blocks[2] + i / parts / g.channels;
        const int64_t part = g.depth_channel(i / parts % g.channels, cell) * parts + i % parts;
        if constexpr (kToSpace) {
          picks_[row][0][i] = static_cast<Word>(part);
        } else {
          picks_[row][part / N][part % N] = static_cast<Word>(N + i);
        }
      }
    }
  }

  void operator()(const Word* from, Word* to, int64_t pixels) const {
    with_constant<1, 2, 3, kMaxRows>(
        rows_, [&](auto rows) { move<decltype(rows)::value>(*this, from, to, pixels); });
  }

 private:
  static __mmask32 first_parts(int64_t count) {
    return static_cast<__mmask32>((uint64_t{1} << Range{0, count}.clipped(N).end) - 1);
  }

  // Takes a copy, which the stores cannot alias.
  template <int kRows>
  static void move(const PixelPermutation p, const Word* from, Word* to, int64_t pixels) {
    const __mmask32 run = first_parts(p.run_);
    const __mmask32 halves[] = {first_parts(p.pixel_), first_parts(p.pixel_ - N)};
    const bool is_long = halves[1] != 0;
    const auto read = [](const Word* at, __mmask32 mask) TORCH_OPS_LAMBDA_INLINE {
      prefetch(at, kStreamAhead);
      return _mm512_maskz_loadu_epi16(mask, at);
    };
    const auto write = [](Word* at, __mmask32 mask, __m512i value) TORCH_OPS_LAMBDA_INLINE {
      prefetch(at, kStreamAhead);
      _mm512_mask_storeu_epi16(at, mask, value);
    };
    const auto permute = [&](__m512i a, __m512i b, int row, int half) TORCH_OPS_LAMBDA_INLINE {
      return _mm512_permutex2var_epi16(a, reinterpret<__m512i>(p.picks_[row][half]), b);
    };

    for (int64_t i = 0; i < pixels; ++i) {
      __m512i low = _mm512_setzero_si512();
      __m512i high = low;
      if constexpr (kToSpace) {
        low = read(from + i * p.pixel_, halves[0]);
        if (is_long) high = read(from + i * p.pixel_ + N, halves[1]);
        TORCH_OPS_UNROLL for (int row = 0; row < kRows; ++row) {
          write(to + i * p.run_ + p.row_addresses_[row], run, permute(low, high, row, 0));
        }
      } else {
        TORCH_OPS_UNROLL for (int row = 0; row < kRows; ++row) {
          const __m512i cells = read(from + i * p.run_ + p.row_addresses_[row], run);
          low = permute(low, cells, row, 0);
          high = permute(high, cells, row, 1);
        }
        write(to + i * p.pixel_, halves[0], low);
        if (is_long) write(to + i * p.pixel_ + N, halves[1], high);
      }
    }
  }

  int64_t rows_;   // of a block
  int64_t run_;    // parts in one of them
  int64_t pixel_;  // and in a depth pixel
  int64_t row_addresses_[kMaxRows] = {};
  Vec<uint16_t> picks_[kMaxRows][2] = {};
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
#endif

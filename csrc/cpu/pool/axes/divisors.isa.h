#pragma once

#include "cpu/pool/axes/plan.h"
#include "cpu/runtime/scratch.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// The number of cells in each window of a tile, for every channel. Tiles of whole planes share it.
template <class Divisor>
class TileDivisors {
  static constexpr int N = kLanes<Divisor>;

 public:
  TileDivisors(const PoolGeometry& geometry, int64_t most_elements)
      : geometry_(geometry), divisors_(most_elements + N, kZeroed) {}

  // A vector after the last can be read.
  const Divisor* of(int64_t planes, const Range (&windows)[kPoolAxes]) {
    bool is_known = planes <= planes_;
    for (int a = 0; a < kPoolAxes; ++a) {
      is_known &= windows[a] == windows_[a];
      windows_[a] = windows[a];
    }
    if (!is_known) fill(planes);
    return divisors_.data();
  }

 private:
  TORCH_OPS_INLINE WindowWalk walk(int a) const {
    return {{geometry_.axes[a].input, geometry_.axes[a].output}, windows_[a].begin};
  }

  void fill(int64_t planes) {
    planes_ = planes;
    const int64_t channels = geometry_.channels;
    const int64_t row_size = windows_[2].size() * channels;
    Divisor* const first_row = divisors_.data();
    WindowWalk width = walk(2);
    for (int64_t pixel = 0; pixel < row_size; pixel += channels) {
      const auto cells = splat<Vec<Divisor>>(static_cast<Divisor>(width.next().size()));
      for (int64_t channel = 0; channel < channels; channel += N)
        store(first_row + pixel + channel, cells);
    }
    // The first row is scaled last, since the others are made from it.
    Divisor* row = first_row;
    int64_t first_factor = 1;
    WindowWalk depth = walk(0);
    for (int64_t d = 0; d < windows_[0].size(); ++d) {
      const int64_t deep = depth.next().size();
      WindowWalk height = walk(1);
      for (int64_t h = 0; h < windows_[1].size(); ++h, row += row_size) {
        const int64_t factor = deep * height.next().size();
        if (row == first_row) {
          first_factor = factor;
        } else {
          scale(row, row_size, factor);
        }
      }
    }
    scale(first_row, row_size, first_factor);
    const int64_t plane_size = row - first_row;
    for (int64_t plane = 1; plane < planes; ++plane)
      std::memcpy(first_row + plane * plane_size, first_row, plane_size * sizeof(Divisor));
  }

  TORCH_OPS_INLINE void scale(Divisor* row, int64_t size, int64_t factor) const {
    for (int64_t i = 0; i < size; i += N) {
      store_first(row + i, load<Vec<Divisor>>(divisors_.data() + i) * static_cast<Divisor>(factor),
                  least(size - i, N));
    }
  }

  const PoolGeometry& geometry_;
  Scratch<Divisor> divisors_;
  int64_t planes_ = 0;
  Range windows_[kPoolAxes];
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA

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
    Divisor* next = divisors_.data();
    WindowWalk depth = walk(0);
    for (int64_t d = 0; d < windows_[0].size(); ++d) {
      const int64_t deep = depth.next().size();
      WindowWalk height = walk(1);
      for (int64_t h = 0; h < windows_[1].size(); ++h) {
        const int64_t rows = deep * height.next().size();
        WindowWalk width = walk(2);
        for (int64_t w = 0; w < windows_[2].size(); ++w, next += channels) {
          const auto cells = splat<Vec<Divisor>>(static_cast<Divisor>(rows * width.next().size()));
          for (int64_t channel = 0; channel < channels; channel += N) store(next + channel, cells);
        }
      }
    }
    const int64_t plane_size = next - divisors_.data();
    for (int64_t plane = 1; plane < planes; ++plane, next += plane_size)
      std::memcpy(next, divisors_.data(), plane_size * sizeof(Divisor));
  }

  const PoolGeometry& geometry_;
  Scratch<Divisor> divisors_;
  int64_t planes_ = 0;
  Range windows_[kPoolAxes];
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA

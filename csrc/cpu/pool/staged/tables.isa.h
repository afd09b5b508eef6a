#pragma once

#include "cpu/pool/staged/tile_plan.h"
#include "cpu/runtime/scratch.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Facts about a window that depend on where the borders cut it. Each is made of a part per axis.
template <class Divisor>
struct Divisors {
  using Fact = Divisor;

  static Fact part(const PoolGeometry& geometry, int axis, int64_t o) {
    return static_cast<Fact>(geometry.divisor_factor(axis, o));
  }
  template <class V>
  TORCH_OPS_INLINE static V join(V a, V b) {
    return static_cast<V>(a * b);
  }
};

template <class Offset>
struct FirstRealOffsets {
  using Fact = Offset;

  static Fact part(const PoolGeometry& geometry, int axis, int64_t o) {
    return static_cast<Fact>(geometry.first_real_term(axis, o));
  }
  template <class V>
  TORCH_OPS_INLINE static V join(V a, V b) {
    return a + b;
  }
};

// One of those facts for each output cell of a tile, laid out like one phase of its buffer.
// Tiles that the borders cut alike have the same table, so the last few are kept.
template <class Rule, bool kIsWanted>
class TileTable {
  using Fact = typename Rule::Fact;
  using Facts = Vec<Fact>;
  static constexpr int N = kLanes<Fact>;
  static constexpr int kTables = 4;

 public:
  TileTable(const PoolGeometry& geometry, const TilePlan& plan, bool is_read)
      : geometry_(geometry),
        plan_(plan),
        is_read_(is_read),
        size_(round_up(plan.layout.phase_pitch, N) + kPassVectors * N),
        tables_(size_ * least(kTables, plan.tile_count)),
        row_(plan.layout.row_pitch + N) {
    for (int a = 0; a < kPoolAxes; ++a) uncut_[a] = geometry.axes[a].uncut_windows();
  }

  __attribute__((noinline)) const Fact* for_tile(const Tile& tile) {
    Key key{};
    for (int a = 0; a < kPoolAxes; ++a) {
      const int64_t first = tile.cell[a] - (is_read_ ? plan_.lead[a] : 0);
      const Range windows =
          Range{first, first + plan_.layout.cells[a]}.clipped(geometry_.axes[a].output);
      const bool is_uncut = windows.begin >= uncut_[a].begin && windows.end <= uncut_[a].end;
      key.first[a] = is_uncut ? kUncut : first;
    }
    for (int64_t i = 0; i < least(filled_, kTables); ++i) {
      if (keys_[i] == key) return &tables_[i * size_];
    }
    const int64_t i = filled_++ % kTables;
    keys_[i] = key;
    fill(key, &tables_[i * size_]);
    return &tables_[i * size_];
  }

 private:
  static constexpr int64_t kUncut = INT64_MIN;

  struct Key {
    int64_t first[kPoolAxes];
    bool operator==(const Key&) const = default;
  };

  // Cells outside the output take the nearest window's fact, which is harmless.
  Fact part(const Key& key, int axis, int64_t cell) const {
    const int64_t window = key.first[axis] == kUncut ? uncut_[axis].begin : key.first[axis] + cell;
    return Rule::part(geometry_, axis, least(greatest(window, 0), geometry_.axes[axis].output - 1));
  }

  void fill(const Key& key, Fact* table) {
    const TileLayout& layout = plan_.layout;
    const int64_t pitch = layout.row_pitch;
    for (int64_t w = 0, i = 0; i < pitch + N; ++w) {
      const Fact value = part(key, 2, w);
      for (const int64_t end = least(i + geometry_.channels, pitch + N); i < end; ++i)
        row_[i] = value;
    }
    int64_t at = 0;
    for (int64_t plane = 0; plane < layout.planes; ++plane) {
      for (int64_t d = 0; d < layout.cells[0]; ++d) {
        for (int64_t h = 0; h < layout.cells[1]; ++h, at += pitch) {
          const auto outer = splat<Facts>(Rule::join(part(key, 0, d), part(key, 1, h)));
          for (int64_t i = 0; i < pitch; i += N)
            store(table + at + i, Rule::join(outer, load<Facts>(&row_[i])));
        }
      }
    }
    for (; at < size_; at += N) store(table + least(at, size_ - N), splat<Facts>(1));
  }

  const PoolGeometry& geometry_;
  const TilePlan& plan_;
  bool is_read_;
  int64_t size_;
  Scratch<Fact> tables_;
  Scratch<Fact> row_;
  Range uncut_[kPoolAxes];
  Key keys_[kTables] = {};
  int64_t filled_ = 0;
};

template <class Rule>
class TileTable<Rule, false> {
 public:
  TileTable(const PoolGeometry&, const TilePlan&, bool) {}
  const typename Rule::Fact* for_tile(const Tile&) { return nullptr; }
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA

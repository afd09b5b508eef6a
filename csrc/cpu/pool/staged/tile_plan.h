// The staged strategy's plan. It is the same for every element type and is compiled once.
//
// A stride makes a window's taps awkward to load as vectors, and so do borders. Staging removes
// both. A tile of the input is dealt into one small buffer per *phase* (position modulo the
// stride), with the reducer's identity where there is padding. A tap is then a constant distance in
// that flat memory, whatever the window, and pooling is a few *passes* of
//
//     target[i] = reduce(source[i + distance] for each tap)
//
// with every lane busy, across rows and planes, however narrow they are. Cells between rows
// compute garbage that is never read back. The adjoint is the mirror image: it stages the
// gradient, computes each phase of the input, and interleaves them.
#pragma once

#include <span>
#include <vector>

#include "cpu/pool/job.h"

namespace torch_ops::cpu {

// Passes work on this many vectors at a time, and may overrun their length by as much.
inline constexpr int kPassVectors = 8;

// Strides up to this are dealt with constant shuffles, and larger ones a pixel at a time.
inline constexpr int kMaxShuffledStride = 4;

struct Tap {
  int32_t distance;
  int32_t offset;  // what it adds to a window offset

  bool operator==(const Tap&) const = default;
};

struct Pass {
  int64_t source;
  int64_t target;
  int64_t length;
  Range taps;
};

// A buffer is [width phase][height phase][depth phase] of [plane][depth][height][width][channel].
struct TileLayout {
  int64_t planes;
  int64_t cells[kPoolAxes];  // those that a tile computes, plus the reach of the taps
  int64_t row_pitch;
  int64_t phase_pitch;
};

// A tile's place. Cell q of phase p on an axis is position `(cell + q) * phases + p` of an array.
struct Tile {
  int64_t plane;
  int64_t cell[kPoolAxes];
};

class TilePlan {
 public:
  explicit TilePlan(const PoolJob& job);
  TilePlan(const TilePlan&) = delete;
  TilePlan& operator=(const TilePlan&) = delete;
  ~TilePlan();

  // Lists the passes of a plan that fits.
  void schedule();

  // A stride larger than the window leaves phases that no tap reads.
  TORCH_OPS_INLINE bool is_tapped(int axis, int64_t phase) const {
    return (axes_[axis].tapped >> phase & 1) != 0;
  }

  Tile tile(int64_t index) const;
  void advance(Tile& tile) const;

  // False if even the smallest tile is too large, or a sum too long. The rest is then not valid.
  bool fits = false;
  TileLayout layout{};
  int64_t phases[kPoolAxes]{};
  int64_t computed[kPoolAxes]{};  // cells per tile
  int64_t lead[kPoolAxes]{};      // how many cells earlier a tile starts on the side that is read
  int64_t tile_count = 1;
  int64_t tiles_per_band = 1;  // consecutive tiles that together cover a contiguous part
  int64_t buffer_size = 0;
  int64_t pass_steps = 0;  // trips through the passes' innermost loop, per tile
  int64_t result_start = 0;
  std::vector<Pass> passes;
  std::vector<Tap> taps;

 private:
  struct Axis {
    Range taps;           // those that are real in some window
    Range shifts;         // the cells, relative to its own, that a window reads
    int64_t total;        // cells to compute
    uint64_t tapped = 0;  // a bit for each phase
    int64_t reach() const { return shifts.size() - 1; }
  };

  bool choose_tile();
  int64_t staged_cells(const int64_t (&tile)[kPoolAxes]) const;
  int64_t phase_count(Range axes) const;
  int64_t tap_count(Range axes) const;
  void choose_groups();
  void add_taps(Range axes, const int64_t* only_phases);
  void schedule_forward();
  void factor_last_pass(int64_t spare);
  void schedule_adjoint();
  int64_t cell_pitch(int64_t axis) const;

  PoolJob job_;
  const PoolGeometry& geometry_;
  Axis axes_[kPoolAxes]{};
  std::span<const Range> groups_;  // the axes of each pass, innermost first
};

}  // namespace torch_ops::cpu

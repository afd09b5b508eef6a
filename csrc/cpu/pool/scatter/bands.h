// The scatter strategy, for the adjoints. One thread owns a *band* of the input's gradient. It
// zeroes that, and adds what each window that overlaps it gives, in order. So bands do not show in
// the result, and may depend on the number of threads.
#pragma once

#include "core/pool_geometry.h"

namespace torch_ops::cpu {

struct WindowBox {
  Range planes;
  Range windows[kPoolAxes];
};

// Some whole planes, or a box that is one run of memory.
struct Band : WindowBox {
  Range cells[kPoolAxes];
  Range elements;
};

// Cuts an array [planes][depth][height][width] of pixels across one of those four axes.
class Bands {
 public:
  static constexpr int64_t kTargetElements = 4096, kMostElements = 1 << 18;  // for L1, and for L2

  static Bands of_input(const PoolGeometry& geometry);
  static Bands of_output(const PoolGeometry& geometry);

  // Of the output, only its box of windows is set.
  Band operator[](int64_t number) const;

  int64_t count;
  int64_t most_elements;
  int64_t most_columns;  // pixels along the width

 private:
  Bands(const PoolGeometry& geometry, bool is_input);

  const PoolGeometry& geometry_;
  bool is_input_;
  int64_t sizes_[1 + kPoolAxes];
  int cut_ = 0;
  int64_t thickness_;
};

}  // namespace torch_ops::cpu

// Seeded random geometries, which favour the sizes at which kernels change course. No call has two
// random arguments, which processors would draw in different orders.
#pragma once

#include <random>

#include "core/gather_geometry.h"
#include "cpu/pool/rows/windows.h"

namespace tests {

using namespace torch_ops;

inline std::mt19937_64 random_bits;
inline int64_t threads = 1;  // that threads.cpp pretends to have

inline int64_t between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random_bits() % static_cast<uint64_t>(high - low + 1));
}

template <class T = int64_t>
T one_of(std::initializer_list<std::type_identity_t<T>> choices) {
  return choices.begin()[between(0, std::ssize(choices) - 1)];
}

inline bool coin() {
  return between(0, 1) == 1;
}

inline int64_t near_a_vector_width() {
  const int64_t width = int64_t{1} << between(1, 8);
  return width + between(-1, 1);
}

inline PoolAxis random_axis(int64_t size, int64_t largest_kernel,
                            const cpu::RowWindow* common = nullptr) {
  while (true) {
    PoolAxis axis{.input = size,
                  .kernel = between(1, largest_kernel),
                  .stride = one_of({1, 1, 2, 2, 3, 4, 5, 9, 40})};
    axis.dilation = one_of({1, 1, 1, 2, 3, 17});
    if (common != nullptr)
      axis = {.input = size, .kernel = common->kernel, .stride = common->stride};
    axis.pad_before = coin() ? between(0, axis.extent() - 1) : 0;
    axis.pad_after = coin() ? between(0, axis.extent() - 1) : 0;
    const int64_t room = size + axis.pad_before + axis.pad_after - axis.extent();
    axis.output = (coin() ? floor_div(room, axis.stride) : ceil_div(room, axis.stride)) + 1;
    bool valid = axis.output >= 1;
    for (int64_t o = 0; o < axis.output; ++o) valid = valid && axis.real_taps(o).size() > 0;
    if (valid) return axis;
  }
}

inline PoolGeometry random_adaptive_geometry() {
  const int64_t limit = between(0, 30) == 0 ? 100000 : 3000;
  while (true) {
    PoolGeometry geometry{.planes = one_of({1, 2, 3, 20, 70}),
                          .channels = one_of({1, 1, 1, between(2, 7), near_a_vector_width(), 1100}),
                          .is_adaptive = true};
    const auto any_size = [] {
      return one_of({between(1, 4), between(1, 9), between(1, 40), near_a_vector_width(), 9000});
    };
    int64_t size = geometry.planes * geometry.channels;
    for (int64_t a = between(0, kPoolAxes - 1); a < kPoolAxes; ++a) {
      const int64_t input = any_size();
      geometry.axes[a] = adaptive_axis(input, between(0, 5) == 0 ? input : any_size());
      size *= least(greatest(input, geometry.axes[a].output), limit + 1);
      size = least(size, limit + 1);
    }
    geometry.wide_offsets = between(0, 3) == 0;
    if (size <= limit) return geometry;
  }
}

inline PoolGeometry random_pool_geometry() {
  while (true) {
    PoolGeometry geometry{
        .planes = one_of({1, 2, 3, 20}),
        .channels = one_of({1, 1, 1, between(2, 7), near_a_vector_width(), 1100})};
    const int64_t rank = between(1, kPoolAxes);
    const bool is_global = between(0, 9) == 0, cuts_evenly = between(0, 7) == 0;
    for (int64_t a = kPoolAxes - rank; a < kPoolAxes; ++a) {
      const int64_t size =
          one_of({between(1, 9), between(1, 40), near_a_vector_width(), 1500, 40000});
      geometry.axes[a] = is_global ? PoolAxis{.input = size, .kernel = size}
                                   : random_axis(size, one_of({2, 3, 3, 5, 20}));
      const int64_t parts = between(1, 3);
      if (cuts_evenly) geometry.axes[a] = adaptive_axis(parts * least(size, 1500), parts);
    }
    if (!is_global && rank > 1 && between(0, 3) == 0) {  // a square window of a common kind
      cpu::RowWindow common = cpu::kRowWindows[between(0, std::ssize(cpu::kRowWindows) - 1)];
      common.kernel = static_cast<int>(between(common.fewest_taps(), common.kernel));
      for (int a = 1; a < kPoolAxes; ++a) {
        geometry.axes[a] = random_axis(greatest(geometry.axes[a].input, 4), common.kernel, &common);
      }
    }
    if (!is_global && rank == kPoolAxes && between(0, 5) == 0) {  // 3x3x3 with stride 1
      for (PoolAxis& axis : geometry.axes) {
        axis = {.input = between(3, 9), .kernel = 3, .pad_before = coin(), .pad_after = coin()};
        axis.output = axis.input + axis.pad_before + axis.pad_after - 2;
      }
    }
    if (between(0, 11) == 0) {  // windows that slide
      for (int64_t a = kPoolAxes - rank; a < kPoolAxes; ++a) {
        PoolAxis& axis = geometry.axes[a];
        axis = {.input = axis.input, .kernel = between(1, 13)};
        axis.pad_before = between(greatest(axis.kernel - axis.input, 0), axis.kernel - 1);
        axis.pad_after = between(0, axis.kernel - 1);
        axis.output = axis.input + axis.pad_before + axis.pad_after - axis.kernel + 1;
      }
    }
    geometry.count_padding = coin();
    geometry.wide_offsets = between(0, 9) == 0;
    geometry.divisor_override = one_of({0, 4});
    const int64_t size = geometry.planes * geometry.channels *
                         greatest(geometry.input_pixels(), geometry.output_pixels());
    const int64_t limit = between(0, 30) == 0 ? 100000 : 3000;
    if (size <= limit && (is_global || size * geometry.window_cells() <= 40 * limit))
      return geometry;
  }
}

// A few windows that are cut into pieces, of which those at the edges have few cells.
inline PoolGeometry random_long_windows() {
  PoolGeometry geometry{.channels = one_of({1, 3, 5, 17})};
  const int64_t kernel = between(32768, 60000) / geometry.channels;
  PoolAxis& axis = geometry.axes[2];
  axis = {.input = kernel + between(0, 3), .kernel = kernel, .stride = kernel};
  axis.pad_before = coin() ? kernel - between(1, 3) : 0;
  axis.output = ceil_div(axis.input + axis.pad_before, kernel);
  geometry.divisor_override = 4;
  return geometry;
}

inline PoolGeometry any_pool_geometry() {
  if (between(0, 199) == 0) return random_long_windows();
  return between(0, 3) == 0 ? random_adaptive_geometry() : random_pool_geometry();
}

// Lays the axes out from the innermost, with gaps if `is_dense` is false. Returns the span.
inline int64_t lay_out(GatherGeometry& geometry, bool is_dense) {
  int64_t span = 1;
  StridedAxes columns{.rank = 1, .sizes = {geometry.index.columns}};
  for (StridedAxes* axes :
       {&geometry.slice, &columns, &geometry.index.axes, &geometry.outer, &geometry.batch}) {
    for (int axis = axes->rank - 1; axis >= 0; --axis) {
      axes->strides[axis] = span * (is_dense ? 1 : one_of({1, 1, 1, 2, 0}));
      span += (axes->sizes[axis] - 1) * axes->strides[axis];
    }
  }
  geometry.index.column_stride = columns.strides[0];
  return span;
}

// Without strides, columns or bags.
inline GatherGeometry random_gather_geometry() {
  GatherGeometry g;
  const int64_t limit = between(0, 60) == 0 ? 600000 : 6000;
  do {
    const auto axes = [](std::pair<int64_t, int64_t> rank_and_size) {
      const auto [rank, size] = rank_and_size;
      StridedAxes result{.rank = static_cast<int>(rank)};
      for (int axis = 0; axis < rank; ++axis) result.sizes[axis] = axis == 0 ? size : between(1, 3);
      return result;
    };
    g = {.batch = axes({between(0, 2), between(1, 3)}),
         .outer = axes({between(0, 2), between(1, 5)}),
         .index = {one_of<Element>({Element::int16, Element::int32, Element::int64}),
                   axes({one_of({0, 1, 1, 1, 2, 3}), one_of({1, 7, 300, 70000})}), coin(), coin()},
         .slice =
             axes({between(0, 2), one_of({between(1, 20), near_a_vector_width(), 4100, 70000})}),
         .lookups = one_of({1, between(1, 70), 2100, 280000})};
  } while (g.batch.count() * g.outer.count() * g.slice.count() *
               greatest(g.lookups, g.index.axes.count()) >
           limit);

  return g;
}

}  // namespace tests

// Runs seeded random cases through every build of the CPU kernels that this processor can run.
// Arrays are exactly as large as they need to be, so the sanitizers see any access outside them.
// Each build gets its own number of threads and its own garbage in the results, and all must give
// the same bytes: that also finds an element that was never written.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <random>
#include <set>
#include <vector>

#include "cpu/pool/strategy.h"
#include "cpu/runtime/builds.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu {
namespace {

using Bytes = std::vector<uint8_t>;

std::mt19937_64 random_bits;
int64_t threads = 1;
int64_t case_number = 0;
std::set<std::pair<Direction, Strategy>> strategies_reached;

int64_t between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random_bits() % static_cast<uint64_t>(high - low + 1));
}

template <class T = int64_t>
T one_of(std::initializer_list<std::type_identity_t<T>> choices) {
  return choices.begin()[between(0, std::ssize(choices) - 1)];
}

bool coin() {
  return between(0, 1) == 1;
}

int64_t near_a_vector_width() {
  return (int64_t{1} << between(1, 8)) + between(-1, 1);
}

int64_t bytes_of(Element element) {
  constexpr int64_t kBytes[] = {2, 2, 4, 8, 1, 1, 2, 4, 8};
  return kBytes[static_cast<int>(element)];
}

Element any_float() {
  return static_cast<Element>(between(0, static_cast<int>(Element::float64)));
}

// Elements of `size` bytes, each the low part of a value from `next`.
Bytes array_of(int64_t count, int64_t size, const std::function<int64_t()>& next) {
  Bytes bytes(count * size);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t value = next();
    std::memcpy(&bytes[i * size], &value, size);
  }
  return bytes;
}

Bytes random_bytes(int64_t count) {
  return array_of(count, 1, [] { return between(0, 255); });
}

// Floats are -2, 0 or 2, whose bits are alike in every format, and whose sums are exact.
Bytes values(int64_t count, Element element) {
  if (element > Element::float64) return random_bytes(count * bytes_of(element));
  const int64_t top = 8 * bytes_of(element) - 2;
  return array_of(count, bytes_of(element), [&] { return one_of({0, 1, 3}) << top; });
}

std::vector<const Kernels*> runnable_builds() {
  std::vector<const Kernels*> builds{&baseline::kKernels, &baseline::kKernels};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) builds[1] = &avx2::kKernels;
  if (__builtin_cpu_supports("avx512bw")) builds.push_back(&avx512::kKernels);
#endif
  return builds;
}

// Returns the result.
Bytes compare(const char* name, int64_t size, const std::function<void(const Kernels&, void*)>& run,
              bool exact = true) {
  static const std::vector<const Kernels*> builds = runnable_builds();
  Bytes first;
  for (size_t i = 0; i < builds.size(); ++i) {
    threads = one_of({1, 2, 3, 7, 64});
    Bytes result(size, static_cast<uint8_t>(0x51 + i));
    run(*builds[i], result.data());
    if (i == 0) first = result;
    if (exact && result != first) {
      std::printf("case %ld: %s differs between builds 0 and %zu\n", case_number, name, i);
      std::exit(1);
    }
  }
  return first;
}

PoolAxis random_axis(int64_t size, int64_t largest_kernel, const RowWindow* common = nullptr) {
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

PoolGeometry random_pool_geometry() {
  while (true) {
    PoolGeometry geometry{.planes = one_of({1, 2, 3, 20}),
                          .channels = one_of({1, 1, 1, 3, near_a_vector_width(), 1100})};
    const int64_t rank = between(1, kPoolAxes);
    const bool is_global = between(0, 9) == 0;
    for (int64_t a = kPoolAxes - rank; a < kPoolAxes; ++a) {
      const int64_t size =
          one_of({between(1, 9), between(1, 40), near_a_vector_width(), 1500, 40000});
      geometry.axes[a] = is_global ? PoolAxis{.input = size, .kernel = size}
                                   : random_axis(size, one_of({2, 3, 3, 5, 20}));
    }
    if (!is_global && rank > 1 && between(0, 3) == 0) {  // a square window of a common kind
      RowWindow common = kRowWindows[between(0, std::ssize(kRowWindows) - 1)];
      common.kernel = static_cast<int>(between(common.fewest_taps(), common.kernel));
      for (int a = 1; a < kPoolAxes; ++a) {
        geometry.axes[a] = random_axis(greatest(geometry.axes[a].input, 4), common.kernel, &common);
      }
    }
    geometry.count_padding = coin();
    geometry.divisor_override = one_of({0, 4});
    const int64_t size = geometry.planes * geometry.channels *
                         greatest(geometry.input_pixels(), geometry.output_pixels());
    const int64_t limit = between(0, 30) == 0 ? 100000 : 3000;
    if (size <= limit && (is_global || size * geometry.window_cells() <= 40 * limit))
      return geometry;
  }
}

void note_strategy(const PoolGeometry& geometry, Direction direction, Element element) {
  if (element != Element::float32) return;
  const LaneShape baseline_floats{4, 4, /*has_rows_strategy=*/direction == Direction::forward};
  const TilePlan plan(geometry, direction, baseline_floats);
  strategies_reached.emplace(direction,
                             choose_strategy(geometry, direction, baseline_floats, plan));
}

void max_pool_case() {
  const PoolGeometry g = random_pool_geometry();
  const Element element = coin() ? any_float() : static_cast<Element>(between(0, 8));
  const int64_t inputs = g.planes * g.channels * g.input_pixels();
  const int64_t outputs = g.planes * g.channels * g.output_pixels();
  const int64_t size = bytes_of(element);
  const int64_t offset_size = g.window_cells() <= kByteOffsetCells ? 1 : 4;
  const Bytes input = values(inputs, element);
  note_strategy(g, Direction::forward, element);
  Bytes output = compare("max_pool", outputs * size, [&](const Kernels& k, void* to) {
    k.max_pool(g, element, input.data(), to, nullptr);
  });
  Bytes offsets = compare("offsets", outputs * offset_size, [&](const Kernels& k, void* to) {
    k.max_pool(g, element, input.data(), output.data(), to);
  });
  if (between(0, 3) == 0)
    offsets = array_of(outputs, offset_size, [&] { return between(-9, g.window_cells() + 9); });
  compare("window_indices", outputs * 8, [&](const Kernels& k, void* to) {
    k.window_indices(g, offsets.data(), static_cast<int64_t*>(to));
  });
  if (element > Element::float64) return;
  note_strategy(g, Direction::select_adjoint, element);
  compare("window_select", outputs * size, [&](const Kernels& k, void* to) {
    k.window_select(g, element, input.data(), offsets.data(), to);
  });
  compare("window_select_adjoint", inputs * size, [&](const Kernels& k, void* to) {
    k.window_select_adjoint(g, element, output.data(), offsets.data(), to);
  });
}

void avg_pool_case() {
  const PoolGeometry g = random_pool_geometry();
  const Element element = any_float();
  const int64_t inputs = g.planes * g.channels * g.input_pixels();
  const int64_t outputs = g.planes * g.channels * g.output_pixels();
  const Bytes input = values(inputs, element);
  const Bytes grad = values(outputs, element);
  const Bytes codes = random_bytes(inputs);
  const Element code = one_of<Element>({Element::uint8, Element::int8});
  const Requantization rule{one_of<float>({0.01f, 1.0f, 1e30f}),
                            static_cast<int32_t>(between(0, 127)), 9};
  note_strategy(g, Direction::mean_adjoint, element);
  compare("avg_pool", outputs * bytes_of(element),
          [&](const Kernels& k, void* to) { k.avg_pool(g, element, input.data(), to); });
  compare("quantized_avg_pool", outputs, [&](const Kernels& k, void* to) {
    k.quantized_avg_pool(g, rule, code, codes.data(), to);
  });
  // Shares of a gradient are exact only if the divisor is a power of two.
  compare(
      "avg_pool_adjoint", inputs * bytes_of(element),
      [&](const Kernels& k, void* to) { k.avg_pool_adjoint(g, element, grad.data(), to); },
      g.divisor_override != 0);
}

// Lays the axes out from the innermost, with gaps if `is_dense` is false. Returns the span.
int64_t lay_out(GatherGeometry& geometry, bool is_dense) {
  int64_t span = 1;
  for (StridedAxes* axes :
       {&geometry.slice, &geometry.index.axes, &geometry.outer, &geometry.batch}) {
    for (int axis = axes->rank - 1; axis >= 0; --axis) {
      axes->strides[axis] = span * (is_dense ? 1 : one_of({1, 1, 1, 2, 0}));
      span += (axes->sizes[axis] - 1) * axes->strides[axis];
    }
  }
  return span;
}

void gather_case() {
  GatherGeometry g;
  const int64_t limit = between(0, 60) == 0 ? 600000 : 6000;
  do {
    const auto axes = [](int64_t rank, int64_t size) {
      StridedAxes result{.rank = static_cast<int>(rank)};
      for (int axis = 0; axis < rank; ++axis) result.sizes[axis] = axis == 0 ? size : between(1, 3);
      return result;
    };
    g = {.batch = axes(between(0, 2), between(1, 3)),
         .outer = axes(between(0, 2), between(1, 5)),
         .index = {one_of<Element>({Element::int16, Element::int32, Element::int64}),
                   axes(one_of({0, 1, 1, 1, 2, 3}), one_of({1, 7, 300, 70000})), coin(), coin()},
         .slice = axes(between(0, 2), one_of({between(1, 20), near_a_vector_width(), 4100, 70000})),
         .lookups = one_of({1, between(1, 70), 2100, 280000})};
  } while (g.batch.count() * g.outer.count() * g.slice.count() *
               greatest(g.lookups, g.index.axes.count()) >
           limit);

  const int64_t coordinates = g.batch.count() * g.lookups * g.index.axes.rank;
  const int64_t reach = one_of({0, g.index.axes.sizes[0] + 2, INT64_MAX / 2});
  const Bytes indices =
      array_of(coordinates, bytes_of(g.index.type), [&] { return between(-reach, reach); });
  const int64_t results = g.batch.count() * g.outer.count() * g.lookups * g.slice.count();
  const int64_t size = int64_t{1} << between(0, 4);
  const Bytes params = random_bytes(lay_out(g, coin()) * size);
  compare("gather", results * size, [&](const Kernels& k, void* to) {
    k.gather(g, size, params.data(), indices.data(), to);
  });

  const Element element =
      coin() ? any_float() : one_of<Element>({Element::float32, Element::int64});
  g.grad_repeats = between(0, 3) == 0;
  const Bytes grad = values(g.grad_repeats ? results / g.lookups : results, element);
  compare("gather_adjoint", lay_out(g, true) * bytes_of(element), [&](const Kernels& k, void* to) {
    k.gather_adjoint(g, element, grad.data(), indices.data(), to);
  });
  if (coordinates == 0) return;
  g.index.clamp = false;
  compare("check_indices", 8, [&](const Kernels& k, void* to) {
    Bytes copy(indices.size());
    *static_cast<int64_t*>(to) = k.check_indices(g.index, coordinates, indices.data(), copy.data());
  });
}

void block_case() {
  BlockGeometry g;
  int64_t count = 0;
  const int64_t limit = between(0, 60) == 0 ? 200000 : 6000;
  do {
    g = {.batch = between(1, 2),
         .channels = one_of({1, 3, near_a_vector_width()}),
         .block_major = coin(),
         .channels_last = coin()};
    for (int64_t a = between(0, kBlockAxes - 1); a < kBlockAxes; ++a) {
      g.sizes[a] = one_of({between(1, 5), near_a_vector_width(), 20000});
      g.blocks[a] = one_of({1, 2, 2, 3, 4, 5, 8});
    }
    count = g.batch * g.channels * g.block_cells() * g.depth_pixels();
  } while (count > limit);
  const int64_t size = int64_t{1} << between(0, 4);
  const Bytes data = random_bytes(count * size);
  compare("depth_to_space", count * size,
          [&](const Kernels& k, void* to) { k.depth_to_space(g, size, data.data(), to); });
  compare("space_to_depth", count * size,
          [&](const Kernels& k, void* to) { k.space_to_depth(g, size, data.data(), to); });
}

}  // namespace

// Splits even small jobs, and takes the parts last to first, so that one which writes beyond its
// own spoils a finished one.
void run_in_parallel(int64_t count, int64_t, void (*run)(const void*, Range), const void* body) {
  for (int64_t thread = threads - 1; thread >= 0; --thread) {
    const Range part{count * thread / threads, count * (thread + 1) / threads};
    if (part.size() > 0) run(body, part);
  }
}

int64_t thread_count() {
  return threads;
}

}  // namespace torch_ops::cpu

int main(int argc, char** argv) {
  using namespace torch_ops::cpu;
  const int64_t cases = argc > 1 ? std::atoll(argv[1]) : 20000;
  for (case_number = 0; case_number < cases; ++case_number) {
    random_bits.seed(case_number);
    one_of<void (*)()>(
        {max_pool_case, max_pool_case, avg_pool_case, avg_pool_case, gather_case, block_case})();
  }
  // Six strategies run forward, four in the average's adjoint, and three in max pool's.
  if (strategies_reached.size() != 13) {
    std::printf("Only %zu of the 13 pooling strategies were reached.\n", strategies_reached.size());
    return 1;
  }
  std::printf("%ld cases passed on each of %zu builds.\n", cases, runnable_builds().size());
}

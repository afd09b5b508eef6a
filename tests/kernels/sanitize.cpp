// Runs seeded random cases through every build of the CPU kernels that this processor can run.
// Arrays are exactly as large as they need to be, so the sanitizers see any access outside them.
// Each build gets its own number of threads, its own garbage in the results and often a forced
// strategy, and all must give the same bytes: that also finds an element that was never written.
//
//     sanitize CASES [DIGESTS]
//
// The file DIGESTS gets a checksum of each exact result, to compare with another processor's.
#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/strategy.h"
#include "cpu/runtime/builds.h"
#include "tests/kernels/random.h"
#include "tests/support/check.h"

namespace tests {
namespace {

using Bytes = std::vector<uint8_t>;
using enum Strategy;

const std::vector<Strategy> kForward{direct, rows, staged, axes, runs, sliding};
const std::vector<Strategy> kPermutations{permuted, copied, zipped, tabled};
const std::map<std::string, std::vector<Strategy>> kStrategies{
    {"max_pool", kForward},
    {"offsets", kForward},
    {"avg_pool", kForward},
    {"quantized_avg_pool", kForward},
    {"window_indices", {}},
    {"window_select", {}},
    {"window_select_adjoint", {direct, staged, scatter}},
    {"avg_pool_adjoint", {direct, scatter, global, staged, axes}},
    {"check_indices", {}},
    {"gather", {plain, streamed, strided}},
    {"scatter_sum", {sorted, unsorted, columns}},
    {"gather_reduce", {}},
    {"scatter_reduce", {sorted, columns}},
    {"scatter_last", {columns, owners}},
    {"scatter_last_adjoint", {columns, owners}},
    {"winners", {}},
    {"depth_to_space", kPermutations},
    {"space_to_depth", kPermutations},
};

std::FILE* digests = nullptr;
std::set<std::string> kernels_run;
// By build and kernel.
std::map<std::pair<std::string, std::string>, std::set<Strategy>> strategies_run;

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

// The bits of a float's infinity. Any greater magnitude is a NaN.
int64_t infinity_of(Element element) {
  constexpr int64_t kBits[] = {0x7c00, 0x7f80, 0x7f800000, 0x7ff0000000000000};
  return kBits[static_cast<int>(element)];
}

// Floats are -2, 0 or 2, whose bits are alike in every format, and whose sums are exact. Some
// arrays also have infinities and NaNs, from a few to nothing else.
Bytes values(int64_t count, Element element) {
  if (element > Element::float64) return random_bytes(count * bytes_of(element));
  const int64_t top = 8 * bytes_of(element) - 2;
  const int64_t infinity = infinity_of(element), minus = int64_t{2} << top;
  const int64_t specials_in_100 = one_of({0, 0, 1, 20, 100});
  const bool only_lowest = coin();
  return array_of(count, bytes_of(element), [&] {
    if (between(0, 99) >= specials_in_100) return one_of({0, 1, 3}) << top;
    return only_lowest ? minus | infinity : one_of({infinity, minus | infinity, infinity | 1 << 6});
  });
}

// Builds may differ in which NaN they give.
void unify_nans(Bytes& bytes, Element element) {
  if (element > Element::float64) return;
  const int64_t size = bytes_of(element);
  for (size_t at = 0; at < bytes.size(); at += size) {
    int64_t bits = 0;
    std::memcpy(&bits, &bytes[at], size);
    if ((bits & INT64_MAX >> (64 - 8 * size)) > infinity_of(element))
      std::memset(&bytes[at], 0xff, size);
  }
}

// There are at least two to compare, if only the same one twice.
std::vector<cpu::Build> runnable_builds() {
  std::vector<cpu::Build> builds;
  for (const cpu::Build& build : cpu::builds()) {
#ifdef __x86_64__
    if (build.vector_bytes == 32 && !__builtin_cpu_supports("avx2")) continue;
    if (build.vector_bytes == 64 && !__builtin_cpu_supports("avx512bw")) continue;
#endif
    builds.push_back(build);
  }
  if (builds.size() == 1) builds.push_back(builds[0]);
  return builds;
}

struct Result {
  int64_t count;
  Element element = Element::uint8;
  bool is_exact = true;
};

Bytes compare(const char* kernel, Result shape,
              const std::function<void(const Kernels&, void*)>& run) {
  static const std::vector<cpu::Build> builds = runnable_builds();
  const std::vector<Strategy>& strategies = kStrategies.at(kernel);
  kernels_run.insert(kernel);
  const std::mt19937_64 cases_bits = random_bits;  // which must not depend on the number of builds
  Bytes first;
  for (size_t i = 0; i < builds.size(); ++i) {
    threads = one_of({1, 2, 3, 7, 64});
    const bool forces = !strategies.empty() && coin();
    const StrategyProbe probe(
        forces ? std::optional(strategies[between(0, std::ssize(strategies) - 1)]) : std::nullopt);
    Bytes result(shape.count * bytes_of(shape.element), static_cast<uint8_t>(0x51 + i));
    run(builds[i].kernels, result.data());
    for (const Strategy strategy : strategies) {
      if (probe.saw(strategy)) strategies_run[{builds[i].name, kernel}].insert(strategy);
    }
    unify_nans(result, shape.element);
    if (i == 0) first = result;
    if (shape.is_exact && result != first) {
      std::printf("case %ld: %s differs between %s and %s\n", case_number, kernel, builds[0].name,
                  builds[i].name);
      std::exit(1);
    }
  }
  random_bits = cases_bits;
  random_bits.discard(1);
  if (digests != nullptr && shape.is_exact) {
    uint64_t digest = 0;
    for (const uint8_t byte : first) digest = (digest ^ byte) * 0x100000001b3 + 1;
    std::fprintf(digests, "case %ld: %s %016" PRIx64 "\n", case_number, kernel, digest);
  }
  return first;
}

bool is_built(Strategy strategy, const std::string& kernel, const cpu::Build& build) {
  if (strategy == sliding && kernel == "quantized_avg_pool") return false;
#ifdef __x86_64__
  if (strategy == rows && kernel == "quantized_avg_pool") return build.vector_bytes >= 32;
#endif
  return strategy != permuted || build.vector_bytes == 64;
}

bool every_kernel_ran() {
  bool all_ran = true;
#define KERNEL_NAME(kernel) #kernel,
  for (const char* kernel : {TORCH_OPS_FOR_EACH_KERNEL(KERNEL_NAME)}) {
    if (kernels_run.contains(kernel)) continue;
    std::printf("no case runs %s\n", kernel);
    all_ran = false;
  }
  return all_ran;
}

bool every_strategy_ran() {
  bool all_ran = true;
  for (const cpu::Build& build : runnable_builds()) {
    for (const auto& [kernel, strategies] : kStrategies) {
      for (const Strategy strategy : strategies) {
        if (!is_built(strategy, kernel, build) ||
            strategies_run[{build.name, kernel}].contains(strategy))
          continue;
        std::printf("%s never ran %s on %s\n", kernel.c_str(),
                    kStrategyNames[static_cast<int>(strategy)].data(), build.name);
        all_ran = false;
      }
    }
  }
  return all_ran;
}

void max_pool_case() {
  const PoolGeometry g = any_pool_geometry();
  const Element element = coin() ? any_float() : static_cast<Element>(between(0, 8));
  const int64_t inputs = g.planes * g.channels * g.input_pixels();
  const int64_t outputs = g.planes * g.channels * g.output_pixels();
  const int64_t offset_size = has_byte_offsets(g) ? 1 : 4;
  const Bytes input = values(inputs, element);
  Bytes output = compare("max_pool", {outputs, element}, [&](const Kernels& k, void* to) {
    k.max_pool(g, element, input.data(), to, nullptr);
  });
  Bytes offsets = compare("offsets", {outputs * offset_size}, [&](const Kernels& k, void* to) {
    k.max_pool(g, element, input.data(), output.data(), to);
  });
  if (between(0, 3) == 0)
    offsets = array_of(outputs, offset_size, [&] { return between(-9, g.window_cells() + 9); });
  compare("window_indices", {outputs * 8}, [&](const Kernels& k, void* to) {
    k.window_indices(g, offsets.data(), static_cast<int64_t*>(to));
  });
  if (element > Element::float64) return;
  compare("window_select", {outputs, element}, [&](const Kernels& k, void* to) {
    k.window_select(g, element, input.data(), offsets.data(), to);
  });
  compare("window_select_adjoint", {inputs, element}, [&](const Kernels& k, void* to) {
    k.window_select_adjoint(g, element, output.data(), offsets.data(), to);
  });
}

void avg_pool_case() {
  const PoolGeometry g = any_pool_geometry();
  const Element element = any_float();
  const int64_t inputs = g.planes * g.channels * g.input_pixels();
  const int64_t outputs = g.planes * g.channels * g.output_pixels();
  const Bytes input = values(inputs, element);
  const Bytes grad = values(outputs, element);
  const Bytes codes = random_bytes(inputs);
  const Element code = one_of<Element>({Element::uint8, Element::int8});
  const Requantization rule{one_of<float>({0.01f, 1.0f, 1e30f}),
                            static_cast<int32_t>(between(0, 127)), 9};
  compare("avg_pool", {outputs, element},
          [&](const Kernels& k, void* to) { k.avg_pool(g, element, input.data(), to); });
  compare("quantized_avg_pool", {outputs}, [&](const Kernels& k, void* to) {
    k.quantized_avg_pool(g, rule, code, codes.data(), to);
  });
  // Shares of a gradient are exact only if the divisor is a power of two.
  compare("avg_pool_adjoint", {inputs, element, /*is_exact=*/g.divisor_override != 0},
          [&](const Kernels& k, void* to) { k.avg_pool_adjoint(g, element, grad.data(), to); });
}

// A third of them have an index for each element.
GatherGeometry any_gather_geometry() {
  GatherGeometry g = random_gather_geometry();
  if (between(0, 2) != 0) return g;
  StridedAxes& moved = coin() ? g.slice : g.outer;
  g.index.columns = moved.count();
  g.lookups *= g.index.columns;
  moved = {};
  if (coin()) {  // as unpooling has them
    g.outer = g.slice = {};
    g.index = {.axes = {.rank = 1, .sizes = {g.index.axes.count()}}, .columns = g.index.columns};
  }
  return g;
}

Bytes random_indices(const GatherGeometry& g) {
  const int64_t size = greatest(g.index.axes.sizes[0], 1);
  const int64_t stray = one_of({0, 0, 2, size, INT64_MAX / 4});
  const int64_t last = coin() ? size - 1 : 0;
  return array_of(g.batch.count() * g.lookups * g.index.axes.rank, bytes_of(g.index.type),
                  [&] { return between(-stray, last + stray); });
}

Element any_element(Statistic statistic) {
  if (statistic == Statistic::mean || coin()) return any_float();
  if (statistic == Statistic::sum) return one_of<Element>({Element::int32, Element::int64});
  return static_cast<Element>(between(0, 8));
}

// run(kernels, result, winners), with and without those.
void compare_reduction(const char* kernel, Statistic statistic, Result shape,
                       const std::function<void(const Kernels&, void*, int64_t*)>& run) {
  Bytes result = compare(kernel, shape, [&](const Kernels& k, void* to) { run(k, to, nullptr); });
  if (statistic < Statistic::max || shape.element > Element::float64) return;
  compare("winners", {shape.count * 8},
          [&](const Kernels& k, void* to) { run(k, result.data(), static_cast<int64_t*>(to)); });
}

void gather_case() {
  GatherGeometry g = any_gather_geometry();
  const Bytes indices = random_indices(g);
  const int64_t size = int64_t{1} << between(0, 4);
  const Bytes params = random_bytes(lay_out(g, coin()) * size);
  bool in_range = false;
  compare("gather", {g.tables() * g.lookups * g.slice.count() * size},
          [&](const Kernels& k, void* to) {
            in_range = k.gather(g, size, params.data(), indices.data(), to, /*checks=*/true);
          });
  if (indices.empty()) return;
  compare("check_indices", {8}, [&](const Kernels& k, void* to) {
    Bytes copy(indices.size());
    const int64_t count = std::ssize(indices) / bytes_of(g.index.type);
    const int64_t first_bad = k.check_indices(g.index, count, indices.data(), copy.data());
    CHECK_THAT(in_range == (first_bad < 0));
    CHECK_THAT(copy == indices &&
               first_bad == k.check_indices(g.index, count, indices.data(), nullptr));
    *static_cast<int64_t*>(to) = first_bad;
  });
}

void bags_case() {
  GatherGeometry g = random_gather_geometry();
  const Element type = g.index.type;
  g = g.dense_gather(g.index.axes.count(), g.lookups);
  g.index = {type, g.index.axes, coin(), coin()};
  const bool is_ragged = coin();
  g.bags = is_ragged ? between(1, 9)
                     : one_of({int64_t{1}, g.lookups % 7 == 0 ? g.lookups / 7 : g.lookups});
  std::vector<int64_t> bounds(g.batch.count() * (g.bags + 1));
  for (int64_t& bound : bounds) bound = between(-2, g.lookups + 2);
  if (coin()) std::ranges::sort(bounds);
  const int64_t* offsets = is_ragged ? bounds.data() : nullptr;

  const Bytes indices = random_indices(g);
  const auto statistic = static_cast<Statistic>(between(0, 3));
  const Element element = any_element(statistic);
  const int64_t params_size = lay_out(g, true), results = g.tables() * g.bags * g.slice.count();
  const Bytes params = values(params_size, element), grad = values(results, element);
  compare_reduction("gather_reduce", statistic, {results, element},
                    [&](const Kernels& k, void* to, int64_t* winners) {
                      k.gather_reduce(g, statistic, element, params.data(), indices.data(), offsets,
                                      to, winners);
                    });
  if (statistic != Statistic::sum) return;
  compare("scatter_sum", {params_size, element}, [&](const Kernels& k, void* to) {
    k.scatter_sum(g, element, grad.data(), indices.data(), offsets, to);
  });
}

void scatter_case() {
  GatherGeometry g = any_gather_geometry();
  const auto statistic = static_cast<Statistic>(between(0, 3));
  if (statistic == Statistic::sum && between(0, 19) == 0) g.lookups = 0;
  const Bytes indices = random_indices(g);
  const Element element = any_element(statistic);
  const int64_t count = g.tables() * g.lookups * g.slice.count(), results = lay_out(g, true);
  const Bytes updates = values(count, element);
  if (statistic == Statistic::sum) {
    compare("scatter_sum", {results, element}, [&](const Kernels& k, void* to) {
      k.scatter_sum(g, element, updates.data(), indices.data(), nullptr, to);
    });
  } else {
    // Strategies take a mean in different precisions.
    const bool is_exact = statistic != Statistic::mean || element == Element::float64;
    compare_reduction("scatter_reduce", statistic, {results, element, is_exact},
                      [&](const Kernels& k, void* to, int64_t* winners) {
                        k.scatter_reduce(g, statistic, element, updates.data(), indices.data(), to,
                                         winners);
                      });
  }

  if (g.lookups == 0) return;
  const int64_t size = int64_t{1} << between(0, 4);
  const Bytes words = random_bytes(count * size);
  const Bytes last = compare("scatter_last", {results * size}, [&](const Kernels& k, void* to) {
    k.scatter_last(g, size, words.data(), indices.data(), to, /*checks=*/false);
  });
  compare("scatter_last_adjoint", {count * size}, [&](const Kernels& k, void* to) {
    k.scatter_last_adjoint(g, size, last.data(), indices.data(), to);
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
  compare("depth_to_space", {count * size},
          [&](const Kernels& k, void* to) { k.depth_to_space(g, size, data.data(), to); });
  compare("space_to_depth", {count * size},
          [&](const Kernels& k, void* to) { k.space_to_depth(g, size, data.data(), to); });
}

}  // namespace

}  // namespace tests

int main(int argc, char** argv) {
  using namespace tests;
  const int64_t cases = argc > 1 ? std::atoll(argv[1]) : 20000;
  if (argc > 2) CHECK_THAT((digests = std::fopen(argv[2], "w")) != nullptr);
  for (case_number = 0; case_number < cases; ++case_number) {
    random_bits.seed(case_number);
    one_of<void (*)()>({max_pool_case, max_pool_case, avg_pool_case, avg_pool_case, gather_case,
                        bags_case, scatter_case, block_case})();
  }
  if (!every_kernel_ran() || !every_strategy_ran()) return 1;
  std::printf("%ld cases passed on each of %zu builds, and every strategy ran.\n", cases,
              runnable_builds().size());
}

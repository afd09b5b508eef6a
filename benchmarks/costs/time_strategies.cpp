// Times every strategy that can do each of some random float32 pooling calls, on one thread.
//
//     time_strategies CASES INSTRUCTION_SET
//
// A line has the call's number, the strategy, nanoseconds per output element, and what each member
// of Costs is multiplied by in that strategy's estimate.
#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <random>
#include <string>

#include "cpu/pool/strategy.h"
#include "cpu/runtime/builds.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu {

void run_in_parallel(int64_t count, int64_t, void (*run)(const void*, Range), const void* body) {
  run(body, {0, count});
}

int64_t thread_count() {
  return 1;
}

namespace {

std::mt19937_64 random_bits;

int64_t one_of(std::initializer_list<int64_t> choices) {
  return choices.begin()[random_bits() % choices.size()];
}

// Small enough to stay in cache. Beyond that, every strategy waits for the same memory.
PoolGeometry random_layer() {
  while (true) {
    PoolGeometry geometry{.channels = one_of({1, 1, 1, 1, 3, 8, 16, 32, 64, 256})};
    const int64_t kernel = one_of({2, 2, 3, 3, 3, 4, 5, 7, 9, 13});
    const PoolAxis window{.kernel = kernel,
                          .stride = one_of({1, 2, 2, kernel}),
                          .dilation = one_of({1, 1, 1, 1, 1, 2})};
    const int64_t size = one_of({7, 14, 17, 28, 35, 56, 112, 224, 1000});
    const int64_t padding = one_of({0, window.extent() / 2});
    if (size < window.extent() + window.stride) continue;
    for (int64_t a = one_of({0, 1, 1, 1, 2}); a < kPoolAxes; ++a) {
      PoolAxis& axis = geometry.axes[a] = window;
      axis.input = size;
      axis.pad_before = axis.pad_after = padding;
      axis.output = (size + 2 * padding - axis.extent()) / axis.stride + 1;
    }
    geometry.planes =
        one_of({400, 4000, 30000, 200000, 600000}) / (geometry.input_pixels() * geometry.channels);
    if (geometry.planes > 0 && has_byte_offsets(geometry)) return geometry;
  }
}

// As likely to be in one octave as in another.
int64_t any_size(double most) {
  return static_cast<int64_t>(
      std::exp(std::uniform_real_distribution(0., std::log(most + 1))(random_bits)));
}

// Any window, any stride, and few channels as often as many.
PoolGeometry random_oddity() {
  while (true) {
    PoolGeometry geometry{.channels = one_of({1, 1, any_size(20), any_size(500)}),
                          .is_adaptive = one_of({0, 0, 0, 1}) == 1};
    const int64_t rank = one_of({1, 2, 2, 2, 3}), elements = one_of({8000, 40000, 200000, 600000});
    const int64_t side = 1 + any_size(std::pow(elements / geometry.channels, 1. / rank));
    const int64_t style = one_of({0, 1, 2}), pads = one_of({0, 1});
    for (int64_t a = kPoolAxes - rank; a < kPoolAxes; ++a) {
      PoolAxis& axis = geometry.axes[a];
      const int64_t kernel = any_size(one_of({least(side, 7), side}));
      const int64_t stride = style == 0 ? kernel : any_size(style == 1 ? kernel : 4 * kernel);
      axis = {side, 1, kernel, stride, 1, pads * (kernel / 2), pads * (kernel / 2)};
      axis.output = (side + 2 * axis.pad_before - kernel) / stride + 1;
      if (geometry.is_adaptive) axis = adaptive_axis(side, any_size(one_of({8, 2 * side})));
    }
    geometry.planes = elements / (greatest(geometry.input_pixels(), geometry.output_pixels()) *
                                  geometry.channels);
    if (geometry.planes > 0 && geometry.output_size() * geometry.window_cells() < 20'000'000)
      return geometry;
  }
}

// As tensors are. Loads that straddle cache lines would count against the direct strategy.
struct Aligned {
  struct alignas(64) Line {
    float elements[16];
  };

  explicit Aligned(int64_t size) : lines(ceil_div(size, 16)) {}
  float* data() { return reinterpret_cast<float*>(lines.data()); }

  std::vector<Line> lines;
};

double best_nanoseconds(const std::function<void()>& call) {
  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double, std::nano> best = std::chrono::hours(1);
  const auto deadline = Clock::now() + std::chrono::milliseconds(2);
  for (int calls = 0; calls < 3 || Clock::now() < deadline; ++calls) {
    const auto start = Clock::now();
    call();
    best = std::min<decltype(best)>(best, Clock::now() - start);
  }
  return best.count();
}

void print_terms(Strategy strategy, const TilePlan& plan) {
  using Weights = std::array<double, sizeof(Costs) / sizeof(double)>;
  for (size_t term = 0; term < std::tuple_size_v<Weights>; ++term) {
    Weights unit{};
    unit[term] = 1;
    std::printf(" %g", estimate(strategy, plan, std::bit_cast<Costs>(unit)));
  }
  std::printf("\n");
}

void time_case(int number, const Build& build) {
  const PoolGeometry g = one_of({0, 1}) == 0 ? random_layer() : random_oddity();
  const int64_t outputs = g.output_size();
  Aligned input(g.input_size()), output(outputs), offsets(outputs);
  std::generate_n(input.data(), g.input_size(),
                  [] { return static_cast<float>(random_bits() % 1000); });

  constexpr Element kFloat = Element::float32;
  const Kernels& k = build.kernels;
  const std::pair<Direction, std::function<void()>> jobs[] = {
      {Direction::forward,
       [&] { k.max_pool(g, kFloat, input.data(), output.data(), offsets.data()); }},
      {Direction::forward, [&] { k.max_pool(g, kFloat, input.data(), output.data(), nullptr); }},
      {Direction::forward, [&] { k.avg_pool(g, kFloat, input.data(), output.data()); }},
      {Direction::mean_adjoint,
       [&] { k.avg_pool_adjoint(g, kFloat, output.data(), input.data()); }},
      {Direction::select_adjoint,
       [&] { k.window_select_adjoint(g, kFloat, output.data(), offsets.data(), input.data()); }},
  };
  jobs[0].second();  // gives the adjoints real offsets
  const size_t job = number % std::size(jobs);
  const auto& [direction, call] = jobs[job];
  const Merge merge = job == 0 ? Merge::tracking : job == 1 ? Merge::selection : Merge::sum;
  const TilePlan plan(g, direction, {sizeof(float), build.vector_bytes / 4, merge});

  using enum Strategy;
  for (const Strategy strategy : {direct, rows, staged, sliding, axes, runs, scatter}) {
    const StrategyProbe probe(strategy);
    call();
    if (!probe.saw(strategy)) continue;
    std::printf("%d %s %g", number, kStrategyNames[static_cast<int>(strategy)].data(),
                best_nanoseconds(call) / static_cast<double>(outputs));
    print_terms(strategy, plan);
  }
}

}  // namespace
}  // namespace torch_ops::cpu

int main(int count, char** argv) {
  using namespace torch_ops::cpu;
  if (count != 3) {
    std::fprintf(stderr, "usage: time_strategies CASES INSTRUCTION_SET\n");
    return 2;
  }
  for (const Build& build : builds()) {
    if (build.name != std::string(argv[2])) continue;
    for (int number = 0; number < std::stoi(argv[1]); ++number) time_case(number, build);
  }
}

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
    geometry.planes = one_of({4000, 30000, 200000}) / (geometry.input_pixels() * geometry.channels);
    if (geometry.planes > 0 && has_byte_offsets(geometry)) return geometry;
  }
}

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
  const PoolGeometry g = random_layer();
  const int64_t outputs = g.planes * g.output_pixels() * g.channels;
  std::vector<float> input(g.planes * g.input_pixels() * g.channels), output(outputs);
  std::vector<uint8_t> offsets(outputs);
  std::ranges::generate(input, [] { return static_cast<float>(random_bits() % 1000); });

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
  const auto& [direction, call] = jobs[number % std::size(jobs)];
  const TilePlan plan(g, direction, {sizeof(float), build.vector_bytes / 4});

  using enum Strategy;
  for (const Strategy strategy : {direct, direct_scalar, rows, staged, scatter}) {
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

int main(int, char** argv) {
  using namespace torch_ops::cpu;
  for (const Build& build : builds()) {
    if (build.name != std::string(argv[2])) continue;
    for (int number = 0; number < std::stoi(argv[1]); ++number) time_case(number, build);
  }
}

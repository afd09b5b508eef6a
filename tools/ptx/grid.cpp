// Checks a launch, and runs its blocks one after another.
#include "grid.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <random>

#include "counter.h"
#include "scheduler.h"
#include "shared_memory.h"

namespace ptx {

Settings settings;

namespace {

int64_t volume(dim3 size) {
  return int64_t{size.x} * size.y * size.z;
}

// The limits that every GPU from sm_75 on has, with no opting in to more.
void check_launch(const Program& program, const Launch& launch) {
  const auto require = [](bool holds, const char* what) {
    if (!holds) throw Fault(std::string("illegal launch: ") + what);
  };
  const auto [grid, block, dynamic_bytes] = launch;
  require(volume(grid) > 0 && volume(block) > 0, "no threads");
  require(grid.x <= INT32_MAX && grid.y <= 65535 && grid.z <= 65535, "too many blocks");
  require(volume(block) <= program.most_threads && block.z <= 64, "too many threads in a block");
  require(program.static_shared_bytes + dynamic_bytes <= 48 << 10, "too much shared memory");
  require(program.parameter_bytes <= 4096, "too many bytes of parameters");
}

template <class T>
void put_in_order(std::vector<T>& items) {
  if (settings.order == Order::forwards) std::ranges::sort(items);
  if (settings.order == Order::backwards) std::ranges::sort(items, std::greater());
  if (settings.order == Order::shuffled)
    std::ranges::shuffle(items, std::minstd_rand(++settings.seed * 2654435761 >> 8));
}

// A sample is a few runs of neighbours, spread over the grid.
std::vector<int64_t> choose_blocks(int64_t count) {
  constexpr int64_t kRuns = 8;
  const int64_t run = std::max<int64_t>(settings.sampled_blocks / kRuns, 1);
  const bool samples = settings.sampled_blocks != 0 && count > kRuns * run;
  std::vector<int64_t> blocks(samples ? kRuns * run : count);
  for (int64_t i = 0; i < std::ssize(blocks); ++i)
    blocks[i] = samples ? (count - run) * (i / run) / (kRuns - 1) + i % run : i;
  put_in_order(blocks);
  return blocks;
}

uint32_t size_along(int axis, dim3 size) {
  return axis == 0 ? size.x : axis == 1 ? size.y : size.z;
}

uint32_t place_along(int axis, dim3 size, int64_t number) {
  for (int inner = 0; inner < axis; ++inner) number /= size_along(inner, size);
  return number % size_along(axis, size);
}

void set_specials(const Program& program, const Launch& launch, int64_t block, Warp& warp) {
  for (const auto [target, kind, axis] : program.presets.specials) {
    Lanes& values = warp[target];
    if (kind == Presets::block) values.fill(place_along(axis, launch.grid, block));
    if (kind == Presets::grid_size) values.fill(size_along(axis, launch.grid));
    if (kind == Presets::block_size) values.fill(size_along(axis, launch.block));
    for (int lane = 0; lane < kLanes; ++lane) {
      if (kind == Presets::thread)
        values[lane] = place_along(axis, launch.block, warp.number * kLanes + lane);
      if (kind == Presets::lane) values[lane] = lane;
      if (kind == Presets::lanes_below) values[lane] = (uint64_t{1} << lane) - 1;
      if (kind == Presets::lanes_up_to) values[lane] = (uint64_t{2} << lane) - 1;
    }
  }
}

// Without barriers each warp runs to its end, so one set of registers serves them all.
std::vector<Warp> make_warps(const Program& program, int count, Block& block) {
  static std::vector<Lanes> registers;
  const size_t sets = program.has_barriers ? count : 1;
  registers.resize(std::max(registers.size(), sets * program.registers));
  std::vector<Warp> warps(count);
  for (int number = 0; number < count; ++number) {
    warps[number] = {&block, number, &registers[number % sets * program.registers]};
    warps[number].locals.resize(kLanes * program.local_bytes);
    for (const auto& [value, target] : program.presets.constants) warps[number][target].fill(value);
  }
  return warps;
}

void run_block(const Program& program, const Launch& launch, int64_t block, std::span<Warp> warps) {
  const auto threads = static_cast<int>(volume(launch.block));
  std::vector<int> turns(warps.size());
  std::iota(turns.begin(), turns.end(), 0);
  bool is_starting = true;
  do {
    put_in_order(turns);
    for (const int turn : turns) {
      Warp& warp = warps[turn];
      if (is_starting) {
        warp.next.fill(0);
        warp.live = kAllLanes >> std::max((turn + 1) * kLanes - threads, 0);
        set_specials(program, launch, block, warp);
      }
      run_warp(program, warp);
    }
    is_starting = false;
  } while (release_barrier(program, warps, threads));
}

}  // namespace

Counts run_grid(const Program& program, const Launch& launch,
                std::span<const std::byte> parameters) {
  check_launch(program, launch);
  const auto threads = static_cast<int>(volume(launch.block));
  const int warp_count = (threads + kLanes - 1) / kLanes;
  const auto dynamic_bytes = static_cast<int>(launch.dynamic_shared_bytes);
  SharedMemory shared(program.static_shared_bytes, dynamic_bytes, program.narrowest_shared_store);
  std::optional<Counter> counter;
  if (settings.counts) counter.emplace(program, warp_count);
  Block block{parameters, shared, counter ? &*counter : nullptr};
  std::vector<Warp> warps = make_warps(program, warp_count, block);

  global_memory().begin_launch();
  const std::vector<int64_t> blocks = choose_blocks(volume(launch.grid));
  for (const int64_t number : blocks) {
    shared.begin_block();
    if (counter) counter->begin_block();
    try {
      run_block(program, launch, number, warps);
    } catch (const Fault& fault) {
      throw Fault(fault.what() + (", in block " + std::to_string(number)));
    }
    if (counter) counter->end_block();
  }
  if (!counter) return {};
  Counts counts = counter->total(static_cast<double>(volume(launch.grid)) / blocks.size());
  counts.block_threads = threads;
  counts.shared_bytes = program.static_shared_bytes + dynamic_bytes;
  return counts;
}

}  // namespace ptx

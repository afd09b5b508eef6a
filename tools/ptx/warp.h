// The state that instructions work on.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace ptx {

inline constexpr int kLanes = 32;

using Mask = uint32_t;  // a bit for each lane
inline constexpr Mask kAllLanes = ~Mask{0};

template <class Visit>
void for_each_lane(Mask lanes, const Visit& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

// Every register has 64 bits in each lane. An instruction ignores those above its type's.
using Register = int;
struct alignas(64) Lanes : std::array<uint64_t, kLanes> {};

class Counter;
class SharedMemory;

struct Block {
  std::span<const std::byte> parameters;
  SharedMemory& shared;
  Counter* counter;  // may be null
  int votes = 0;     // the threads whose predicate was true at this barrier
};

struct Warp {
  Block* block = nullptr;
  int number = 0;  // in the block
  Lanes* registers = nullptr;
  std::array<int, kLanes> next{};  // each lane's instruction
  Mask live = 0, at_collective = 0, at_barrier = 0;
  std::vector<std::byte> locals;  // each lane's in turn

  Lanes& operator[](Register r) const { return registers[r]; }

  Mask where(Register predicate, bool is_negated = false) const {
    Mask set = 0;
    for (int lane = 0; lane < kLanes; ++lane) set |= (registers[predicate][lane] & 1) << lane;
    return is_negated ? ~set : set;
  }

  void assign(Register target, Mask lanes, const Lanes& values) const {
    Lanes& all = registers[target];
    if (lanes == kAllLanes) {
      all = values;
    } else {
      for_each_lane(lanes, [&](int lane) { all[lane] = values[lane]; });
    }
  }
};

}  // namespace ptx

// The lanes that are furthest behind go first, so those that a branch has parted meet again where
// their paths do.
#include "scheduler.h"

#include <climits>

#include "counter.h"
#include "shared_memory.h"

namespace ptx {
namespace {

Mask lanes_at(const Warp& warp, Mask among, int position) {
  Mask found = 0;
  for (int lane = 0; lane < kLanes; ++lane) found |= Mask{warp.next[lane] == position} << lane;
  return found & among;
}

int earliest(const Warp& warp, Mask among) {
  int position = INT_MAX;
  for_each_lane(among, [&](int lane) { position = std::min(position, warp.next[lane]); });
  return position;
}

void send(Warp& warp, Mask lanes, int position) {
  for_each_lane(lanes, [&](int lane) { warp.next[lane] = position; });
}

// Lanes that have left are not waited for.
bool have_all_come(const Warp& warp, Register members, Mask present) {
  Mask wanted = 0;
  for_each_lane(present, [&](int lane) {
    const auto named = static_cast<Mask>(warp[members][lane]);
    if ((named >> lane & 1) == 0) throw Fault("divergent barrier: a lane is not in its own mask");
    wanted |= named;
  });
  return (wanted & warp.live & ~present) == 0;
}

// Runs lanes from `position`, for as long as they stay together and behind `rivals`.
void run_together(const Program& program, Warp& warp, Mask group, int& position, int rivals) {
  Counter* const counter = warp.block->counter;
  while (group != 0 && position < rivals) {
    const Instruction& instruction = program.instructions[position];
    if (instruction.flow == Flow::collective) {
      group |= lanes_at(warp, warp.at_collective, position);
      warp.at_collective &= ~group;
    }
    Mask active = group;
    if (instruction.guard != Instruction::kNone)
      active &= warp.where(instruction.guard, instruction.guard_is_negated);
    if (instruction.flow == Flow::collective && !have_all_come(warp, instruction.members, active)) {
      warp.at_collective |= group;
      break;
    }
    if (active != 0 && instruction.run && instruction.flow != Flow::barrier)
      instruction.run(warp, active);
    if (counter) counter->retire(instruction);

    if (instruction.flow == Flow::barrier) {
      send(warp, active, position);
      warp.at_barrier |= active;
      group &= ~active;
    } else if (instruction.flow == Flow::exit && active != 0) {
      warp.live &= ~active;
      warp.at_collective = 0;  // they may have been waiting for these
      group &= ~active;
      rivals = 0;
    } else if (instruction.flow == Flow::branch && active == group) {
      position = instruction.target - 1;
    } else if (instruction.flow == Flow::branch && active != 0) {
      send(warp, active, instruction.target);
      group &= ~active;
      rivals = 0;
    }
    ++position;
  }
  send(warp, group, position);
}

}  // namespace

void run_warp(const Program& program, Warp& warp) {
  if (warp.block->counter) warp.block->counter->switch_to(warp.number);
  while (const Mask free = warp.live & ~warp.at_barrier & ~warp.at_collective) {
    int position = earliest(warp, free);
    const Mask group = lanes_at(warp, free, position);
    try {
      run_together(program, warp, group, position, earliest(warp, free & ~group));
    } catch (const Fault& fault) {
      throw Fault(fault.what() + (", by warp " + std::to_string(warp.number) + " at `" +
                                  program.instructions[position].text + "`"));
    }
  }
  if (warp.at_collective != 0) {
    throw Fault("divergent barrier: some of the lanes that it names never come to `" +
                program.instructions[earliest(warp, warp.at_collective)].text + "`");
  }
}

bool release_barrier(const Program& program, std::span<Warp> warps, int threads) {
  int position = INT_MAX;
  for (const Warp& warp : warps) position = std::min(position, earliest(warp, warp.at_barrier));
  if (position == INT_MAX) return false;

  const Instruction& barrier = program.instructions[position];
  Block& block = *warps[0].block;
  int arrivals = block.votes = 0;
  for (const Warp& warp : warps) {
    arrivals += std::popcount(lanes_at(warp, warp.at_barrier, position));
    if (barrier.run) block.votes += std::popcount(warp.where(barrier.members) & warp.live);
  }
  if (arrivals != threads) {
    throw Fault("divergent barrier: only " + std::to_string(arrivals) + " of " +
                std::to_string(threads) + " threads come to `" + barrier.text + "`");
  }
  for (Warp& warp : warps) {
    if (barrier.run) barrier.run(warp, warp.live);
    warp.next.fill(position + 1);
    warp.at_barrier = 0;
  }
  block.shared.synchronize_block();
  if (block.counter) block.counter->release_barrier();
  return true;
}

}  // namespace ptx

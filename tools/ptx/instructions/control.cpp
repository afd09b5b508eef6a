// Branches, barriers, and what a warp's lanes do together, after the PTX manual.
#include <algorithm>

#include "../ptx.h"
#include "../shared_memory.h"
#include "lanewise.h"

namespace ptx {
namespace {

// What a shuffle gives from a lane that takes no part, where the manual says "undefined".
constexpr uint32_t kPoison = 0xffdeadff;

// The last operand names the lanes that must all come to the instruction.
Register take_members(Decoder& d) {
  d.require("sync");
  d.instruction.flow = Flow::collective;
  return d.instruction.members = d.source(d.operand_count() - 1);
}

// Gives each lane function(lane, the lanes that it works with).
template <class Function>
void share_out(Warp& warp, Mask lanes, Register members, Register target,
               const Function& function) {
  Lanes results;
  for_each_lane(
      lanes, [&](int lane) { results[lane] = function(lane, Mask(warp[members][lane]) & lanes); });
  warp.assign(target, lanes, results);
}

bool shuffle(Decoder& d) {
  enum { up, down, butterfly, indexed };
  const auto mode = d.take_one_of({"up", "down", "bfly", "idx"});
  if (!mode) d.refuse();
  d.require("b32");
  const Register members = take_members(d), target = d.target(0);
  const Register flag = d.operand(0).size() > 1 ? d.target(0, 1) : Instruction::kNone;
  d.instruction.run = [=, value = d.source(1), choice = d.source(2), segment = d.source(3)](
                          Warp& warp, Mask lanes) {
    Lanes in_range;
    share_out(warp, lanes, members, target, [&](int lane, Mask others) {
      const int b = warp[choice][lane] & 31, clamp = warp[segment][lane] & 31;
      const int fixed_bits = warp[segment][lane] >> 8 & 31;
      const int first = lane & fixed_bits, limit = first | (clamp & ~fixed_bits);
      const int sources[] = {lane - b, lane + b, lane ^ b, first | (b & ~fixed_bits)};
      in_range[lane] = mode == up ? sources[up] >= limit : sources[*mode] <= limit;
      const int source = in_range[lane] ? sources[*mode] : lane;
      return others >> source & 1 ? warp[value][source] : kPoison;
    });
    if (flag != Instruction::kNone) warp.assign(flag, lanes, in_range);
  };
  return true;
}

bool vote(Decoder& d) {
  const auto mode = d.take_one_of({"ballot", "any", "all"});
  if (!mode) d.refuse();
  d.take_type();
  d.instruction.run = [=, members = take_members(d), target = d.target(0), given = d.predicate(1)](
                          Warp& warp, Mask lanes) {
    const Mask ayes = warp.where(given.source, given.is_negated);
    share_out(warp, lanes, members, target, [&](int, Mask voters) {
      const Mask results[] = {ayes & voters, (ayes & voters) != 0, (ayes & voters) == voters};
      return results[*mode];
    });
  };
  return true;
}

template <class T>
bool reduce(Decoder& d) {
  const auto mode = d.take_one_of({"add", "min", "max"});
  if (!mode) d.refuse();
  d.instruction.run = [=, members = take_members(d), target = d.target(0), value = d.source(1)](
                          Warp& warp, Mask lanes) {
    share_out(warp, lanes, members, target, [&](int lane, Mask others) {
      T total = from_bits<T>(warp[value][lane]);
      for_each_lane(others & ~(Mask{1} << lane), [&](int other) {
        const T term = from_bits<T>(warp[value][other]);
        const T results[] = {T(uint64_t(total) + term), std::min(total, term),
                             std::max(total, term)};
        total = results[*mode];
      });
      return to_bits(total);
    });
  };
  return true;
}

// The scheduler calls a barrier's semantics once the whole block has come, and has counted its
// votes.
bool barrier(Decoder& d) {
  if (d.take("warp")) {
    take_members(d);
    d.instruction.run = [](Warp& warp, Mask lanes) {
      // A part of a warp is given no credit, so it may be accused of a race.
      if (lanes == warp.live) warp.block->shared.synchronize_warp(warp.number);
    };
    return true;
  }
  d.instruction.flow = Flow::barrier;
  d.program.has_barriers = true;
  if (d.take("sync")) return d.operand_count() == 1;
  d.require("red");
  d.require("or");
  d.require("pred");
  if (d.operand_count() != 3 || d.operand(2)[0][0] == '!') d.refuse();
  d.instruction.members = d.source(2);
  d.instruction.run = [target = d.target(0)](Warp& warp, Mask) {
    warp[target].fill(warp.block->votes > 0);
  };
  return true;
}

}  // namespace

bool decode_control(Decoder& decoder) {
  const std::string& name = decoder.name();
  Instruction& instruction = decoder.instruction;
  if (name == "bra") {
    decoder.take("uni");
    instruction.flow = Flow::branch;
    instruction.target = decoder.label(0);
  } else if (name == "ret" || name == "exit") {
    instruction.flow = Flow::exit;
  } else if (name == "trap") {
    instruction.run = [](Warp&, Mask) { throw Fault("trap"); };
  } else if (name == "redux") {
    return with_integer(decoder, decoder.take_type(),
                        [&]<class T>(T) { return reduce<T>(decoder); });
  } else {
    return (name == "bar" && barrier(decoder)) || (name == "shfl" && shuffle(decoder)) ||
           (name == "vote" && vote(decoder));
  }
  return true;
}

}  // namespace ptx

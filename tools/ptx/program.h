// A kernel, ready to run.
#pragma once

#include <functional>
#include <list>

#include "syntax.h"
#include "warp.h"

namespace ptx {

// Carries out an instruction in some lanes.
using Semantics = std::function<void(Warp&, Mask)>;

enum class Flow : uint8_t {
  next,
  branch,
  exit,
  collective,  // waits for the lanes that `members` names
  barrier,     // waits for the block
};

struct Instruction {
  static constexpr Register kNone = -1;

  Semantics run;
  Flow flow = Flow::next;
  Register guard = kNone;
  bool guard_is_negated = false;
  Register members = kNone;
  int target = 0;

  // About how many machine instructions it becomes. A move usually becomes none.
  int cost = 1;
  std::vector<Register> reads, writes;
  std::string text;
};

// The registers that hold something when a warp starts.
struct Presets {
  enum Kind { thread, block_size, block, grid_size, lane, lanes_below, lanes_up_to };
  struct Special {
    Register target;
    Kind kind;
    int axis;
  };

  std::map<uint64_t, Register> constants;
  std::vector<Special> specials;
};

struct Program {
  struct Parameter {
    int offset, bytes;
  };

  std::vector<Instruction> instructions;
  int registers = 0;
  Presets presets;
  std::vector<Parameter> parameters;
  int parameter_bytes = 0;
  int local_bytes = 0;
  std::list<std::string> texts;  // whose addresses it holds
  int static_shared_bytes = 0;
  int narrowest_shared_store = 16;
  int most_threads = 0;
  bool has_barriers = false;
};

Program decode(const Entry& entry);

}  // namespace ptx

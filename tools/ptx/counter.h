// Counts what one launch does.
#pragma once

#include <map>

#include "global_memory.h"
#include "program.h"

namespace ptx {

class Counter {
 public:
  Counter(const Program& program, int block_warps);

  void begin_block();
  void switch_to(int warp) { warp_ = &warps_[warp]; }
  void end_block();

  // While an instruction runs, and then once it has.
  void access_global(const Access& access);
  void access_shared(const Access& access);
  void retire(const Instruction& instruction);

  void release_barrier();

  // For a grid of `scale` times the blocks that ran.
  Counts total(double scale) const;

 private:
  // A warp's time on an idle GPU. Between branches its instructions go as soon as their operands
  // are ready, since ptxas reorders them so.
  struct Timeline {
    uint32_t serial = 0;
    std::vector<float> ready;  // for each register
    float clock = 0, latest_start = 0;
    int issued = 0;  // since the last branch
  };

  struct Traffic {
    Zeroed<uint32_t> visitors;  // for each sector, the serial of the last warp to touch it
    int64_t dram_bytes = 0;
  };

  int registers_;
  Counts counts_;
  std::vector<Timeline> warps_;
  Timeline* warp_ = nullptr;
  uint32_t serials_ = 0;
  float latency_ = 0;  // of the running instruction's access, if it has one
  std::map<const Region*, Traffic> traffic_;
};

}  // namespace ptx

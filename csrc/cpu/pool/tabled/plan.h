// The tabled strategy serves many small planes, whose rows are too short for vectors. It reduces
// one axis at a time, and each pass's results lie end to end, across rows and planes. A ShufflePlan
// says where they come from, so any stride, dilation or border takes the same loop.
//
// The plans are for a *group* of planes. A tile has several groups, which share each step. The
// average's adjoint is the same job backwards: a cell's sources are the windows that read it.
#pragma once

#include <memory>

#include "cpu/pool/job.h"
#include "cpu/runtime/shuffle_plan.h"

namespace torch_ops::cpu {

inline constexpr int kTileGroups = 4;

class TabledPlan {
 public:
  static bool fits(const PoolJob& job);
  static int64_t planes_in_group(const PoolJob& job);

  explicit TabledPlan(const PoolJob& job);
  ~TabledPlan();

  struct Pass {
    std::unique_ptr<ShufflePlan> shuffles;
    int64_t sources, targets;  // in a group
    int64_t offset_step;
  };

  int64_t group_planes;
  Pass passes[kPoolAxes];
  int pass_count = 0;
  int64_t group_pitch = 0;  // whole vectors, which hold a group at any stage

  // For each element of a group's output, and a vector more. Only one is filled.
  std::vector<float> divisors;
  std::vector<int32_t> first_real_offsets;

 private:
  void add_pass(const PoolJob& job, int axis, int64_t lines, int64_t inner);
};

}  // namespace torch_ops::cpu

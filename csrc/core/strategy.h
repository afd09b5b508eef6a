// The ways to run a kernel, and the probe through which a test or a benchmark forces one, leaves
// one out, and learns which ran.
#pragma once

#include <atomic>
#include <optional>
#include <string_view>

#include "core/common.h"

namespace torch_ops {

// clang-format off
#define TORCH_OPS_FOR_EACH_STRATEGY(apply)                                                       \
  /* Pooling */                                                                                  \
  apply(direct) apply(global) apply(rows) apply(sliding) apply(staged) apply(scatter)            \
  apply(strips) apply(cubes) apply(tiles) apply(teams) apply(runs) apply(wide) apply(axes)       \
  apply(bands)                                                                                   \
  /* Gathers and scatters */                                                                     \
  apply(plain) apply(streamed) apply(strided) apply(sorted) apply(unsorted) apply(assembled)     \
  apply(columns) apply(owners) apply(distinct) apply(sparse) apply(elements)                     \
  /* Depth and space */                                                                          \
  apply(copied) apply(zipped) apply(tabled) apply(packed) apply(unpacked) apply(exchanged)       \
  /* Special cases within a CPU strategy, from kFirstSpecialCase on */                           \
  apply(shared_rows) apply(joined_rows) apply(across_planes) apply(transposed)                   \
  apply(swept_bags) apply(direct_indices) apply(float32_first) apply(prefetched_writes)          \
  apply(packed_edges) apply(presorted) apply(striped) apply(factored) apply(near_lookups)        \
  apply(shared_totals) apply(bin_ranges) apply(shuffled_units)
// clang-format on

#define TORCH_OPS_ENUMERATOR(name) name,
#define TORCH_OPS_NAME(name) #name,
enum class Strategy : uint8_t { TORCH_OPS_FOR_EACH_STRATEGY(TORCH_OPS_ENUMERATOR) };
inline constexpr std::string_view kStrategyNames[] = {TORCH_OPS_FOR_EACH_STRATEGY(TORCH_OPS_NAME)};
#undef TORCH_OPS_ENUMERATOR
#undef TORCH_OPS_NAME

inline constexpr Strategy kFirstSpecialCase = Strategy::shared_rows;

// Whether to take a strategy that could do the job. Unless a probe forces one, that is `is_best`.
// A chooser ends in a general strategy, which runs if it has taken no other.
bool takes(Strategy strategy, bool is_best = true);

// Whether to use a special case that `applies`: yes, unless a probe leaves it out. It is announced.
bool uses(Strategy special_case, bool applies = true);

// Each strategy calls this as it starts.
void announce(Strategy strategy);

// While one exists, it applies to every thread. No kernel may be running as it is made or ends.
class TORCH_OPS_SHARED StrategyProbe {
 public:
  explicit StrategyProbe(std::optional<Strategy> forced = {},
                         std::optional<Strategy> left_out = {});
  StrategyProbe(const StrategyProbe&) = delete;
  StrategyProbe& operator=(const StrategyProbe&) = delete;
  ~StrategyProbe();

  bool saw(Strategy strategy) const;

 private:
  friend bool takes(Strategy, bool);
  friend bool uses(Strategy, bool);
  friend void announce(Strategy);

  std::optional<Strategy> forced_, left_out_;
  std::atomic<uint64_t> seen_ = 0;
};

}  // namespace torch_ops

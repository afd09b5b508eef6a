// The API's enumerations as the strings that the operators take.
#pragma once

#include <string_view>

#include "torch_ops/index.h"
#include "torch_ops/permute.h"
#include "torch_ops/pool.h"

namespace torch_ops {

// Each is in the order of its enumeration.
inline constexpr std::string_view kAutoPadNames[] = {"explicit", "valid", "same_upper",
                                                     "same_lower"};
inline constexpr std::string_view kOutOfRangeNames[] = {"error", "zero", "clamp", "assert"};
inline constexpr std::string_view kReduceNames[] = {"sum", "mean", "max",
                                                    "min", "last", "logsumexp"};

inline std::string_view spelled(AutoPad rule) {
  return kAutoPadNames[static_cast<int>(rule)];
}

inline std::string_view spelled(OutOfRange rule) {
  return kOutOfRangeNames[static_cast<int>(rule)];
}

inline std::string_view spelled(Reduce reduce) {
  return kReduceNames[static_cast<int>(reduce)];
}

inline std::string_view spelled(ChannelOrder order) {
  return order == ChannelOrder::dcr ? "DCR" : "CRD";
}

}  // namespace torch_ops

// Which devices are accelerated.
#pragma once

#include <torch/library.h>

#include <atomic>

namespace torch_ops {

// For each kind of device, how many handles hold it.
inline std::atomic<int64_t> holders[c10::COMPILE_TIME_MAX_DEVICE_TYPES];

C10_ALWAYS_INLINE bool is_accelerated(c10::DeviceType device) {
  return holders[static_cast<int>(device)].load(std::memory_order_relaxed) > 0;
}

// The private operators behind Python's accelerate(), explain() and convert().
void define_acceleration(torch::Library& library);

}  // namespace torch_ops

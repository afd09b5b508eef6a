// Which devices are accelerated.
#pragma once

#include <torch/library.h>

#include <atomic>

#include "autograd/stock_nodes.h"

namespace torch_ops {

// For each kind of device, how many handles hold it.
inline std::atomic<int64_t> holders[c10::COMPILE_TIME_MAX_DEVICE_TYPES];

C10_ALWAYS_INLINE bool is_held(c10::DeviceType device) {
  return holders[static_cast<int>(device)].load(std::memory_order_relaxed) > 0;
}

// A node that was recorded under acceleration is marked, and runs under it whenever it runs.
C10_ALWAYS_INLINE bool is_accelerated(c10::DeviceType device) {
  return is_held(device) || is_in_marked_node();
}

// Acceleration may have ended since the forward pass, and then must leave no memory behind.
void end_backward_step();

// The private operators behind Python's accelerate(), explain() and convert().
void define_acceleration(torch::Library& library);

}  // namespace torch_ops

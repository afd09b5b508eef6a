#pragma once

namespace simulated_gpu {

inline constexpr int kDevices = 2;

int current_device();

}  // namespace simulated_gpu

// Makes PyTorch's own pooling, pixel shuffles, indexing and embeddings run our kernels, wherever
// those give the same answer sooner. It holds for every thread, and for whoever makes the call.
#pragma once

#include <c10/core/DeviceType.h>

#include <vector>

#include "torch_ops/export.h"

namespace torch_ops {

// A device is accelerated while any of these holds it.
class TORCH_OPS_API Acceleration {
 public:
  Acceleration(Acceleration&&) = default;
  Acceleration& operator=(Acceleration&&) = delete;
  ~Acceleration() { remove(); }

  // Lets go early. Backward passes of what has been computed still work.
  void remove();

 private:
  explicit Acceleration(std::vector<c10::DeviceType> devices);
  friend Acceleration accelerate(std::vector<c10::DeviceType> devices);

  std::vector<c10::DeviceType> devices_;
};

// It takes kCPU and, in a build with CUDA, kCUDA. Otherwise it throws, and changes nothing.
[[nodiscard]] TORCH_OPS_API Acceleration accelerate(std::vector<c10::DeviceType> devices);

// Every device that the build has kernels for.
[[nodiscard]] TORCH_OPS_API Acceleration accelerate();

// Gives the system the memory that freed CPU results have left for reuse, 112 MiB at most. So does
// the end of the CPU's last acceleration.
TORCH_OPS_API void empty_cache();

}  // namespace torch_ops

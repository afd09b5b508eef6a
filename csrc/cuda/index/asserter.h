// A device-side assertion that names the operator and the bad value.
#pragma once

#include <cstdio>
#include <string_view>

#include "core/gather_geometry.h"
#include "cuda/simd/intrinsics.h"

namespace torch_ops::cuda {

class Asserter {
 public:
  // Without a name it is off.
  explicit Asserter(std::string_view name = "") { name.copy(name_, sizeof(name_) - 1); }

  TORCH_OPS_DEVICE bool is_on() const { return name_[0] != '\0'; }

  // `format` takes the name, and then the numbers.
  template <class... Numbers>
  TORCH_OPS_DEVICE void stop(const char* format, Numbers... numbers) const {
    printf(format, name_, static_cast<long long>(numbers)...);
#ifdef __CUDA_ARCH__  // a release build leaves out assert(), and this function for the host
    __assert_fail("torch_ops: indices and offsets are in range", "asserter.h", __LINE__, "stop");
#endif
  }

  TORCH_OPS_DEVICE void stop_at_index(const IndexRule& rule, int64_t index, int64_t size) const {
    stop("%s: index %lld is out of range [%lld, %lld)\n", index, rule.wrap_negative ? -size : 0,
         size);
  }

 private:
  char name_[32] = {};
};

}  // namespace torch_ops::cuda

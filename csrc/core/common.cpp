#include "core/common.h"

#include <stdexcept>

namespace torch_ops {

void no_kernel_for_element() {
  throw std::logic_error("torch_ops: there is no kernel for this element type");
}

}  // namespace torch_ops

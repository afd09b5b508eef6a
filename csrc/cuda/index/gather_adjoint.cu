#include "core/reducers.h"
#include "cuda/index/scatter.h"
#include "cuda/runtime/entry_points.h"

namespace torch_ops::cuda {

void gather_adjoint(const GatherGeometry& geometry, Element element, const void* grad,
                    const void* indices, void* grad_params) {
  const auto run = [&]<class T>(T) {
    scatter(Sum<Compute<T>, ScalarMath>{}, geometry, static_cast<const T*>(grad), indices,
            static_cast<T*>(grad_params));
  };
  if (element == Element::int64) return run(uint64_t{});  // the same bits, and overflow is defined
  with_float(element, run);
}

}  // namespace torch_ops::cuda

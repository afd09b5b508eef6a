#include "torch_ops/index.h"

#include "api/handles.h"

namespace torch_ops {
namespace {

using Name = std::string_view;
using OptionalAxis = std::optional<int64_t>;

template <class... Rest>
auto index_operator(const char* name) {
  return typed_operator<Tensor, const Tensor&, Rest...>(name);
}

}  // namespace

Tensor gather(const Tensor& params, const Tensor& indices, const GatherOptions& options) {
  static const auto op =
      index_operator<OptionalAxis, int64_t, Name, bool, bool>("torch_ops::gather");
  return op.call(params, indices, options.axis, options.batch_dims, spelled(options.out_of_range),
                 options.wrap_negative, options.sparse_grad);
}

Tensor gather_nd(const Tensor& params, const Tensor& indices, const GatherNdOptions& options) {
  static const auto op = index_operator<int64_t, Name, bool>("torch_ops::gather_nd");
  return op.call(params, indices, options.batch_dims, spelled(options.out_of_range),
                 options.wrap_negative);
}

Tensor gather_elements(const Tensor& params, const Tensor& indices,
                       const GatherElementsOptions& options) {
  static const auto op = index_operator<int64_t, Name, bool>("torch_ops::gather_elements");
  return op.call(params, indices, options.axis, spelled(options.out_of_range),
                 options.wrap_negative);
}

Tensor gather_reduce(const Tensor& params, const Tensor& indices,
                     const GatherReduceOptions& options) {
  static const auto op =
      index_operator<OptionalAxis, int64_t, Name, const std::optional<Tensor>&, Name, bool>(
          "torch_ops::gather_reduce");
  return op.call(params, indices, options.axis, options.batch_dims, spelled(options.reduce),
                 options.offsets, spelled(options.out_of_range), options.wrap_negative);
}

Tensor scatter(const Tensor& updates, const Tensor& indices, int64_t size,
               const ScatterOptions& options) {
  static const auto op =
      index_operator<int64_t, OptionalAxis, int64_t, Name, Name, bool>("torch_ops::scatter");
  return op.call(updates, indices, size, options.axis, options.batch_dims, spelled(options.reduce),
                 spelled(options.out_of_range), options.wrap_negative);
}

Tensor scatter_nd(const Tensor& updates, const Tensor& indices, at::IntArrayRef size,
                  const ScatterNdOptions& options) {
  static const auto op =
      index_operator<at::IntArrayRef, int64_t, Name, Name, bool>("torch_ops::scatter_nd");
  return op.call(updates, indices, size, options.batch_dims, spelled(options.reduce),
                 spelled(options.out_of_range), options.wrap_negative);
}

Tensor scatter_elements(const Tensor& updates, const Tensor& indices, int64_t size,
                        const ScatterElementsOptions& options) {
  static const auto op =
      index_operator<int64_t, int64_t, Name, Name, bool>("torch_ops::scatter_elements");
  return op.call(updates, indices, size, options.axis, spelled(options.reduce),
                 spelled(options.out_of_range), options.wrap_negative);
}

}  // namespace torch_ops

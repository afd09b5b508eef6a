#include "torch_ops/index.h"

#include "api/handles.h"

namespace torch_ops {
namespace {

using Name = std::string_view;
using OptionalAxis = std::optional<int64_t>;
using OptionalTensor = const std::optional<Tensor>&;

template <class... Rest>
auto index_operator(const char* name) {
  return typed_operator<Tensor, const Tensor&, Rest...>(name);
}

// Each of these serves an operator and its twin with indices, which differ in their Result.
template <class Result>
Result call_gather_reduce(const char* name, const Tensor& params, const Tensor& indices,
                          const GatherReduceOptions& options) {
  static const auto op = typed_operator<Result, const Tensor&, OptionalAxis, int64_t, Name,
                                        OptionalTensor, Name, bool, OptionalTensor, bool>(name);
  return op.call(params, indices, options.axis, options.batch_dims, spelled(options.reduce),
                 options.offsets, spelled(options.out_of_range), options.wrap_negative,
                 options.weights, options.sparse_grad);
}

template <class Result>
Result call_scatter(const char* name, const Tensor& updates, const Tensor& indices, int64_t size,
                    const ScatterOptions& options) {
  static const auto op =
      typed_operator<Result, const Tensor&, int64_t, OptionalAxis, int64_t, Name, Name, bool>(name);
  return op.call(updates, indices, size, options.axis, options.batch_dims, spelled(options.reduce),
                 spelled(options.out_of_range), options.wrap_negative);
}

template <class Result>
Result call_scatter_elements(const char* name, const Tensor& updates, const Tensor& indices,
                             int64_t size, const ScatterElementsOptions& options) {
  static const auto op =
      typed_operator<Result, const Tensor&, int64_t, int64_t, Name, Name, bool>(name);
  return op.call(updates, indices, size, options.axis, spelled(options.reduce),
                 spelled(options.out_of_range), options.wrap_negative);
}

template <class Result>
Result call_gather_scatter(const char* name, const Tensor& params, const Tensor& sources,
                           const Tensor& targets, int64_t size,
                           const GatherScatterOptions& options) {
  static const auto op = typed_operator<Result, const Tensor&, const Tensor&, int64_t, int64_t,
                                        OptionalTensor, Name, Name, bool>(name);
  return op.call(params, sources, targets, size, options.axis, options.weights,
                 spelled(options.reduce), spelled(options.out_of_range), options.wrap_negative);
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

Tensor scatter_nd(const Tensor& updates, const Tensor& indices, at::IntArrayRef size,
                  const ScatterNdOptions& options) {
  static const auto op =
      index_operator<at::IntArrayRef, int64_t, Name, Name, bool>("torch_ops::scatter_nd");
  return op.call(updates, indices, size, options.batch_dims, spelled(options.reduce),
                 spelled(options.out_of_range), options.wrap_negative);
}

Tensor gather_reduce(const Tensor& params, const Tensor& indices,
                     const GatherReduceOptions& options) {
  return call_gather_reduce<Tensor>("torch_ops::gather_reduce", params, indices, options);
}

TwoTensors gather_reduce_with_indices(const Tensor& params, const Tensor& indices,
                                      const GatherReduceOptions& options) {
  return call_gather_reduce<TwoTensors>("torch_ops::gather_reduce_with_indices", params, indices,
                                        options);
}

Tensor scatter(const Tensor& updates, const Tensor& indices, int64_t size,
               const ScatterOptions& options) {
  return call_scatter<Tensor>("torch_ops::scatter", updates, indices, size, options);
}

TwoTensors scatter_with_indices(const Tensor& updates, const Tensor& indices, int64_t size,
                                const ScatterOptions& options) {
  return call_scatter<TwoTensors>("torch_ops::scatter_with_indices", updates, indices, size,
                                  options);
}

Tensor scatter_elements(const Tensor& updates, const Tensor& indices, int64_t size,
                        const ScatterElementsOptions& options) {
  return call_scatter_elements<Tensor>("torch_ops::scatter_elements", updates, indices, size,
                                       options);
}

TwoTensors scatter_elements_with_indices(const Tensor& updates, const Tensor& indices, int64_t size,
                                         const ScatterElementsOptions& options) {
  return call_scatter_elements<TwoTensors>("torch_ops::scatter_elements_with_indices", updates,
                                           indices, size, options);
}

Tensor gather_scatter(const Tensor& params, const Tensor& sources, const Tensor& targets,
                      int64_t size, const GatherScatterOptions& options) {
  return call_gather_scatter<Tensor>("torch_ops::gather_scatter", params, sources, targets, size,
                                     options);
}

TwoTensors gather_scatter_with_indices(const Tensor& params, const Tensor& sources,
                                       const Tensor& targets, int64_t size,
                                       const GatherScatterOptions& options) {
  return call_gather_scatter<TwoTensors>("torch_ops::gather_scatter_with_indices", params, sources,
                                         targets, size, options);
}

Tensor gather_dot(const Tensor& a, const Tensor& a_indices, const Tensor& b,
                  const Tensor& b_indices, const GatherDotOptions& options) {
  static const auto op =
      index_operator<const Tensor&, const Tensor&, int64_t, Name, bool>("torch_ops::gather_dot");
  return op.call(a, a_indices, b, b_indices, options.axis, spelled(options.out_of_range),
                 options.wrap_negative);
}

Tensor scatter_softmax(const Tensor& values, const Tensor& indices, int64_t size,
                       const ScatterSoftmaxOptions& options) {
  static const auto op =
      index_operator<int64_t, int64_t, bool, Name, bool>("torch_ops::scatter_softmax");
  return op.call(values, indices, size, options.axis, options.log, spelled(options.out_of_range),
                 options.wrap_negative);
}

TwoTensors group(const Tensor& indices, int64_t size, const GroupOptions& options) {
  static const auto op = typed_operator<TwoTensors, int64_t, Name, bool>("torch_ops::group");
  return op.call(indices, size, spelled(options.out_of_range), options.wrap_negative);
}

}  // namespace torch_ops

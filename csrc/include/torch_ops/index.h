// Gathers and scatters. Tensors may have any strides, and `indices` any integer dtype but uint64.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <tuple>

#include "torch_ops/export.h"

namespace torch_ops {

enum class OutOfRange : uint8_t {
  error,  // throws c10::IndexError; on CUDA, it waits for the stream
  zero,   // gives zeros in a gather, and is skipped in a reduction
  clamp,
  assertion,  // "assert": as `error` on the CPU; on CUDA, a kernel stops, and nothing waits
};

// Where nothing arrives, the result is 0, or -inf for logsumexp. Of tied values the first wins, and
// a NaN beats any other.
enum class Reduce : uint8_t {
  sum,
  mean,
  max,
  min,
  last,  // for scatters only
  logsumexp,
};

struct GatherOptions {
  std::optional<int64_t> axis = {};  // by default, batch_dims
  int64_t batch_dims = 0;            // how many leading axes params and indices share
  OutOfRange out_of_range = OutOfRange::error;
  bool wrap_negative = false;  // count negative indices from the end, as ONNX does
  bool sparse_grad = false;    // give params a sparse gradient, which needs axis 0
};

// The fields of the others mean the same.
struct GatherNdOptions {
  int64_t batch_dims = 0;
  OutOfRange out_of_range = OutOfRange::error;
  bool wrap_negative = false;
};

struct GatherElementsOptions {
  int64_t axis = 0;
  OutOfRange out_of_range = OutOfRange::error;
  bool wrap_negative = false;
};

struct GatherReduceOptions {
  std::optional<int64_t> axis = {};
  int64_t batch_dims = 0;
  Reduce reduce = Reduce::sum;
  std::optional<at::Tensor> offsets = {};  // bag i is indices[offsets[i]:offsets[i + 1]]
  OutOfRange out_of_range = OutOfRange::error;
  bool wrap_negative = false;
  // Shaped as the indices, and then as any leading axes of a slice, each of full size or 1.
  std::optional<at::Tensor> weights = {};
  bool sparse_grad = false;
};

struct GatherScatterOptions {
  int64_t axis = 0;
  std::optional<at::Tensor> weights = {};
  Reduce reduce = Reduce::sum;
  OutOfRange out_of_range = OutOfRange::error;
  bool wrap_negative = false;
};

struct GatherDotOptions {
  int64_t axis = 0;
  OutOfRange out_of_range = OutOfRange::error;
  bool wrap_negative = false;
};

struct ScatterSoftmaxOptions {
  int64_t axis = 0;
  bool log = false;
  OutOfRange out_of_range = OutOfRange::error;
  bool wrap_negative = false;
};

struct GroupOptions {
  OutOfRange out_of_range = OutOfRange::error;  // not `zero`
  bool wrap_negative = false;
};

struct ScatterOptions {
  std::optional<int64_t> axis = {};  // of the result
  int64_t batch_dims = 0;
  Reduce reduce = Reduce::sum;
  OutOfRange out_of_range = OutOfRange::error;
  bool wrap_negative = false;
};

struct ScatterNdOptions {
  int64_t batch_dims = 0;
  Reduce reduce = Reduce::sum;
  OutOfRange out_of_range = OutOfRange::error;
  bool wrap_negative = false;
};

struct ScatterElementsOptions {
  int64_t axis = 0;
  Reduce reduce = Reduce::sum;
  OutOfRange out_of_range = OutOfRange::error;
  bool wrap_negative = false;
};

// Slices of `params` along an axis, as TensorFlow's gather takes them. The result's shape is
// params[:axis] + indices[batch_dims:] + params[axis + 1:].
TORCH_OPS_API at::Tensor gather(const at::Tensor& params, const at::Tensor& indices,
                                const GatherOptions& options = {});

// The slices whose m coordinates lie along the last axis of `indices`. The result's shape is
// indices[:-1] + params[batch_dims + m:].
TORCH_OPS_API at::Tensor gather_nd(const at::Tensor& params, const at::Tensor& indices,
                                   const GatherNdOptions& options = {});

// An element of `params` for each index, as at::gather takes them. Off the axis, `indices` is no
// larger than `params`.
TORCH_OPS_API at::Tensor gather_elements(const at::Tensor& params, const at::Tensor& indices,
                                         const GatherElementsOptions& options = {});

// gather(), and then a reduction over the last axis of `indices`, without holding what is gathered.
TORCH_OPS_API at::Tensor gather_reduce(const at::Tensor& params, const at::Tensor& indices,
                                       const GatherReduceOptions& options = {});

// Each scatter mirrors the gather of its name. `updates` is shaped as that gather's result, and the
// result as its params, with `size` on the indexed axes.
TORCH_OPS_API at::Tensor scatter(const at::Tensor& updates, const at::Tensor& indices, int64_t size,
                                 const ScatterOptions& options = {});

TORCH_OPS_API at::Tensor scatter_nd(const at::Tensor& updates, const at::Tensor& indices,
                                    at::IntArrayRef size, const ScatterNdOptions& options = {});

TORCH_OPS_API at::Tensor scatter_elements(const at::Tensor& updates, const at::Tensor& indices,
                                          int64_t size, const ScatterElementsOptions& options = {});

// scatter(gather(params, sources) * weights, targets, size), without holding what is gathered.
TORCH_OPS_API at::Tensor gather_scatter(const at::Tensor& params, const at::Tensor& sources,
                                        const at::Tensor& targets, int64_t size,
                                        const GatherScatterOptions& options = {});

// These also return the position of each winner among the indices, or -1 where nothing arrived.
// They need a max or a min.
TORCH_OPS_API std::tuple<at::Tensor, at::Tensor> gather_reduce_with_indices(
    const at::Tensor& params, const at::Tensor& indices,
    const GatherReduceOptions& options = {.reduce = Reduce::max});

TORCH_OPS_API std::tuple<at::Tensor, at::Tensor> scatter_with_indices(
    const at::Tensor& updates, const at::Tensor& indices, int64_t size,
    const ScatterOptions& options = {.reduce = Reduce::max});

TORCH_OPS_API std::tuple<at::Tensor, at::Tensor> scatter_elements_with_indices(
    const at::Tensor& updates, const at::Tensor& indices, int64_t size,
    const ScatterElementsOptions& options = {.reduce = Reduce::max});

TORCH_OPS_API std::tuple<at::Tensor, at::Tensor> gather_scatter_with_indices(
    const at::Tensor& params, const at::Tensor& sources, const at::Tensor& targets, int64_t size,
    const GatherScatterOptions& options = {.reduce = Reduce::max});

// (gather(a, a_indices) * gather(b, b_indices)).sum(-1), without holding what is gathered.
TORCH_OPS_API at::Tensor gather_dot(const at::Tensor& a, const at::Tensor& a_indices,
                                    const at::Tensor& b, const at::Tensor& b_indices,
                                    const GatherDotOptions& options = {});

// The softmax of `values` within each group of equal indices, which are a vector along the axis.
TORCH_OPS_API at::Tensor scatter_softmax(const at::Tensor& values, const at::Tensor& indices,
                                         int64_t size, const ScatterSoftmaxOptions& options = {});

// A stable argsort of a vector of indices, and where each of the `size` groups starts in it, with
// the end.
TORCH_OPS_API std::tuple<at::Tensor, at::Tensor> group(const at::Tensor& indices, int64_t size,
                                                       const GroupOptions& options = {});

}  // namespace torch_ops

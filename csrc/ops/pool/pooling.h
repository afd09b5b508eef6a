#pragma once

#include "ops/layout.h"
#include "ops/pool/window.h"
#include "platform/devices.h"

namespace torch_ops {

// Both ends of one pooling call, whichever way the data flows.
struct Pooling {
  const Window& window;
  Sizes input_shape;
  Sizes output_shape;
  bool channels_last;
  bool wide_offsets = false;

  static Pooling of_input(const Window& window, const Tensor& input) {
    const auto shape = input.sym_sizes();
    return {window, Sizes(shape), window.output_shape(shape),
            is_channels_last(input, window.rank())};
  }

  // Reads the arguments that with_input_description() adds.
  static Pooling of_output(const Window& window, std::string_view name, const Tensor& output,
                           Arguments& arguments) {
    Sizes input_shape = window.input_shape(name, output, arguments.sizes("input_size"));
    const bool channels_last = arguments.flag("channels_last") && output.dim() == window.rank() + 2;
    return {window, std::move(input_shape), Sizes(output.sym_sizes()), channels_last};
  }

  PoolGeometry literal_geometry() const {
    PoolGeometry geometry = window.geometry(input_shape, output_shape, channels_last);
    geometry.wide_offsets = wide_offsets;
    return geometry;
  }

  PoolGeometry geometry() const { return simplified(literal_geometry()); }

  Tensor new_output(const Tensor& like, at::ScalarType dtype) const {
    return allocate(like, output_shape, dtype, channels_last);
  }

  // It is already complete if there are no windows.
  Tensor new_grad_input(const Tensor& grad) const {
    Tensor result = allocate(grad, input_shape, grad.scalar_type(), channels_last);
    return needs_kernel(result) && grad.numel() == 0 ? result.zero_() : result;
  }

  Tensor dense(const Tensor& tensor) const { return densify(tensor, channels_last); }

  Tensor new_offsets(std::string_view op, const Tensor& like, bool wide) {
    const std::optional<int64_t> cells = window.cells(input_shape);
    CHECK_ARGUMENT(op, wide || cells, "a window of symbolic size needs wide_offsets");
    wide_offsets = wide || cells > kByteOffsetCells;
    return new_output(like, wide_offsets ? at::kInt : at::kByte);
  }

  void accept_offsets(std::string_view op, const Tensor& offsets) {
    wide_offsets = offsets.scalar_type() == at::kInt;
    const bool fit_bytes = window.cells(input_shape).value_or(0) <= kByteOffsetCells;
    TORCH_CHECK_TYPE(wide_offsets || (fit_bytes && offsets.scalar_type() == at::kByte), op,
                     ": offsets must be ", fit_bytes ? "torch.uint8 or " : "",
                     "torch.int32 for this window, but are ", name_of(offsets.scalar_type()));
    check_shape(op, "offsets", offsets, output_shape);
  }
};

// Adds what an adjoint cannot infer, apart from the batch and channel sizes, so that it works on
// shards. Nothing is keyword-only, because DTensor in PyTorch 2.11 cannot hash such a list.
inline std::string with_input_description(std::string schema) {
  if (const size_t star = schema.find("*, "); star != std::string::npos) schema.erase(star, 3);
  return schema + ", SymInt[] input_size=[], bool channels_last=False";
}

inline Description describe_pooled_input(Arguments& arguments) {
  const Tensor& input = arguments.data();
  const auto rank =
      std::ssize(arguments[is_adaptive(arguments) ? "output_size" : "kernel_size"].toListRef());
  return {{"input_size", input.sym_sizes().slice(input.dim() - rank)},
          {"channels_last", is_channels_last(input, rank)}};
}

}  // namespace torch_ops

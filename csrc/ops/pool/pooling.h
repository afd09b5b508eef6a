#pragma once

#include "ops/layout.h"
#include "ops/pool/window.h"

namespace torch_ops {

// Both ends of one pooling call, whichever way the data flows.
struct Pooling {
  const Window& window;
  Sizes input_shape;
  Sizes output_shape;
  bool channels_last;

  static Pooling of_input(const Window& window, const Tensor& input) {
    const auto shape = input.sym_sizes();
    return {window, Sizes(shape), window.output_shape(shape), window.reads_channels_last(input)};
  }

  // Reads the arguments that with_input_description() adds.
  static Pooling of_output(const Window& window, std::string_view name, const Tensor& output,
                           Arguments& arguments) {
    Sizes input_shape = window.input_shape(name, output, arguments.sizes("input_size"));
    const bool channels_last = arguments.flag("channels_last") && output.dim() == window.rank() + 2;
    return {window, std::move(input_shape), Sizes(output.sym_sizes()), channels_last};
  }

  PoolGeometry literal_geometry() const {
    return window.geometry(input_shape, output_shape, channels_last);
  }

  PoolGeometry geometry() const { return simplified(literal_geometry()); }

  Tensor new_output(const Tensor& like, at::ScalarType dtype) const {
    return allocate(like, output_shape, dtype, channels_last);
  }

  Tensor new_input(const Tensor& like) const {
    return allocate(like, input_shape, like.scalar_type(), channels_last);
  }

  Tensor dense(const Tensor& tensor) const { return densify(tensor, channels_last); }

  void check_offsets(std::string_view op, const Tensor& offsets) const {
    TORCH_CHECK_TYPE(offsets.scalar_type() == window.offset_dtype(), op, ": offsets must be ",
                     name_of(window.offset_dtype()), " for this kernel_size, but are ",
                     name_of(offsets.scalar_type()));
    check_shape(op, "offsets", offsets, output_shape);
  }
};

// Adds what an adjoint cannot infer, apart from the batch and channel sizes, so that it works on
// shards. Nothing is keyword-only, because DTensor in PyTorch 2.11 cannot hash such a list.
inline std::string with_input_description(std::string schema) {
  return schema.erase(schema.find("*, "), 3) + ", SymInt[] input_size=[], bool channels_last=False";
}

inline c10::SmallVector<Named, 2> describe_pooled_input(Arguments& arguments) {
  const Tensor& input = arguments.data();
  const auto rank = static_cast<int64_t>(arguments["kernel_size"].toListRef().size());
  return {{"input_size", input.sym_sizes().slice(input.dim() - rank)},
          {"channels_last", input.dim() == rank + 2 && is_channels_last(input)}};
}

}  // namespace torch_ops

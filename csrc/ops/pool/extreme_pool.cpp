// Max and min pooling, and the operators on their saved offsets that are their derivatives.
#include "ops/dtypes.h"
#include "ops/pool/pooling.h"
#include "ops/records.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

template <bool kIsMinimum, bool kWithOffsets>
Results run_pool(Arguments& arguments) {
  const Tensor& input = arguments.data();
  const Window window(arguments);
  auto pooling = Pooling::of_input(window, input);

  Results results{pooling.new_output(input, input.scalar_type())};
  if (kWithOffsets)
    results.push_back(pooling.new_offsets(arguments.op(), input, arguments.flag("wide_offsets")));
  if (needs_kernel(results[0])) {
    kernels_for(input).extreme_pool(
        pooling.geometry(), kIsMinimum, element_of(input), pooling.dense(input).const_data_ptr(),
        results[0].mutable_data_ptr(), kWithOffsets ? results[1].mutable_data_ptr() : nullptr);
  }
  return results;
}

Results run_window_select(Arguments& arguments) {
  const Tensor& input = arguments.data();
  const Tensor& offsets = arguments.tensor("offsets");
  const Window window(arguments);
  auto pooling = Pooling::of_input(window, input);
  pooling.accept_offsets(arguments.op(), offsets);

  const Tensor output = pooling.new_output(input, input.scalar_type());
  if (needs_kernel(output)) {
    kernels_for(input).window_select(
        pooling.geometry(), element_of(input), pooling.dense(input).const_data_ptr(),
        pooling.dense(offsets).const_data_ptr(), output.mutable_data_ptr());
  }
  return {output};
}

Results run_window_select_adjoint(Arguments& arguments) {
  const Tensor& grad = arguments.data();
  const Tensor& offsets = arguments.tensor("offsets");
  const Window window(arguments);
  auto pooling = Pooling::of_output(window, "grad", grad, arguments);
  pooling.accept_offsets(arguments.op(), offsets);

  const Tensor grad_input = pooling.new_grad_input(grad);
  if (!needs_kernel(grad)) return {grad_input};
  // A symbolic window that has turned out small. The tuned adjoints take only bytes, and 255 is
  // then as bad an offset as any.
  PoolGeometry geometry = pooling.geometry();
  const bool narrows = geometry.wide_offsets && geometry.window_cells() < kByteOffsetCells;
  geometry.wide_offsets &= !narrows;
  const Tensor used = pooling.dense(narrows ? offsets.clamp(-1, UINT8_MAX).to(at::kByte) : offsets);
  kernels_for(grad).window_select_adjoint(geometry, element_of(grad),
                                          pooling.dense(grad).const_data_ptr(),
                                          used.const_data_ptr(), grad_input.mutable_data_ptr());
  return {grad_input};
}

Results run_window_indices(Arguments& arguments) {
  const Tensor& offsets = arguments.data();
  const Window window(arguments);
  auto pooling = Pooling::of_output(window, "offsets", offsets, arguments);
  pooling.accept_offsets(arguments.op(), offsets);

  const Tensor indices = pooling.new_output(offsets, at::kLong);
  if (needs_kernel(indices)) {
    kernels_for(offsets).window_indices(pooling.literal_geometry(),
                                        pooling.dense(offsets).const_data_ptr(),
                                        indices.mutable_data_ptr<int64_t>());
  }
  return {indices};
}

// A traced program could choose between bytes and int32 only with a guard on the window's size.
Description describe_offsets(Arguments& arguments) {
  const auto is_symbolic = [](c10::SymIntArrayRef sizes) {
    return std::ranges::any_of(sizes, [](const SymInt& size) { return !size.maybe_as_int(); });
  };
  if (!is_adaptive(arguments))
    return {{"wide_offsets", is_symbolic(arguments.sizes("kernel_size"))}};
  const Sizes output = arguments.sizes("output_size");
  const c10::SymIntArrayRef input = arguments.data().sym_sizes();
  const size_t leading = input.size() - std::min(output.size(), input.size());
  return {{"wide_offsets", is_symbolic(output) || is_symbolic(input.slice(leading))}};
}

// Fixed and adaptive windows each have these operators, which differ only in their arguments.
struct OffsetNames {
  const char *select, *select_adjoint, *indices;
  const char* window_schema;
};

constexpr OffsetNames kFixedOffsets{"_window_select", "_window_select_adjoint", "_window_indices",
                                    kWindowSchema};
constexpr OffsetNames kAdaptiveOffsets{"_adaptive_window_select", "_adaptive_window_select_adjoint",
                                       "_adaptive_window_indices", kAdaptiveSchema};

struct PoolNames {
  const char *pool, *with_indices, *with_offsets;
  OffsetNames offsets;
  bool is_minimum = false;
};

constexpr PoolNames kMaxPool{"max_pool", "max_pool_with_indices", "_max_pool_with_offsets",
                             kFixedOffsets};
constexpr PoolNames kMinPool{"min_pool", "min_pool_with_indices", "_min_pool_with_offsets",
                             kFixedOffsets, /*is_minimum=*/true};
constexpr PoolNames kAdaptiveMaxPool{"adaptive_max_pool", "adaptive_max_pool_with_indices",
                                     "_adaptive_max_pool_with_offsets", kAdaptiveOffsets};

template <const PoolNames& kNames>
Results run_pool_with_indices(Arguments& arguments) {
  static const auto with_offsets = find_operator(kNames.with_offsets);
  static const auto to_indices = find_operator(kNames.offsets.indices);
  const Results pooled =
      arguments.forward(with_offsets, arguments.data(), describe_offsets(arguments));
  return {pooled[0], arguments.forward(to_indices, pooled[1], describe_pooled_input(arguments))[0]};
}

constexpr Dtypes kOffsetDtypes{
    [](at::ScalarType dtype) { return dtype == at::kByte || dtype == at::kInt; },
    "the dtype of offsets must be uint8 or int32"};

std::string pool_schema(const char* name, const char* data, std::string_view rest, int results) {
  return c10::str(name, "(", data, ", ", rest, ") -> ",
                  results == 1 ? "Tensor" : "(Tensor, Tensor)");
}

template <const PoolNames& kNames>
Records pool_records() {
  const std::string window = kNames.offsets.window_schema;
  return {
      {.schema = pool_schema(kNames.pool, "Tensor input", window, 1),
       .run = run_pool<kNames.is_minimum, /*kWithOffsets=*/false>,
       .dtypes = kOrderedDtypes,
       .split = Split::planes,
       .derivative = Selection{kNames.with_offsets, describe_offsets},
       .layout_of = "input",
       .quantized = Quantized::moving,
       .takes_mkldnn = true},
      {.schema = pool_schema(kNames.with_indices, "Tensor input", window, 2),
       .run = run_pool_with_indices<kNames>,
       .dtypes = kOrderedDtypes,
       .split = Split::planes,
       .derivative = Composite{},
       .layout_of = "input"},
      {.schema = pool_schema(kNames.with_offsets, "Tensor input",
                             window + ", bool wide_offsets=False", 2),
       .run = run_pool<kNames.is_minimum, /*kWithOffsets=*/true>,
       .dtypes = kOrderedDtypes,
       .split = Split::planes,
       .derivative = Recording{kNames.offsets.select},
       .layout_of = "input",
       .takes_mkldnn = true,
       .known_as = kNames.pool},
  };
}

Records offset_records(const OffsetNames& names) {
  const std::string window = names.window_schema, described = with_input_description(window);
  return {
      {.schema = pool_schema(names.select, "Tensor input, Tensor offsets", window, 1),
       .run = run_window_select,
       .dtypes = kFloats,
       .split = Split::planes,
       .derivative = linear_in("input", names.select_adjoint, describe_pooled_input),
       .constant_tensors = {"offsets"},
       .layout_of = "input",
       .takes_mkldnn = true},
      {.schema = pool_schema(names.select_adjoint, "Tensor grad, Tensor offsets", described, 1),
       .run = run_window_select_adjoint,
       .dtypes = kFloats,
       .split = Split::planes,
       .derivative = linear_in("grad", names.select),
       .constant_tensors = {"offsets"},
       .layout_of = "channels_last",
       .takes_mkldnn = true},
      {.schema = pool_schema(names.indices, "Tensor offsets", described, 1),
       .run = run_window_indices,
       .dtypes = kOffsetDtypes,
       .split = Split::planes,
       .derivative = NotDifferentiable{},
       .layout_of = "channels_last"},
  };
}

}  // namespace

Records extreme_pool_records() {
  Records all;
  for (const Records& some :
       {pool_records<kMaxPool>(), pool_records<kMinPool>(), offset_records(kFixedOffsets),
        pool_records<kAdaptiveMaxPool>(), offset_records(kAdaptiveOffsets)}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace torch_ops

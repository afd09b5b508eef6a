// Per-tensor quantized tensors, as views of their plain 8-bit codes.
#include <ATen/ops/_empty_affine_quantized.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>

#include "adapters/adapters.h"
#include "ops/index/indexing.h"
#include "ops/pool/window.h"

namespace torch_ops {
namespace {

Tensor share_memory(const Tensor& empty, const Tensor& source) {
  return empty.set_(source.storage(), source.storage_offset(), source.sizes(), source.strides());
}

Tensor codes_of(std::string_view op, const Tensor& quantized) {
  const at::ScalarType dtype = quantized.scalar_type();
  TORCH_CHECK_TYPE(dtype == at::kQUInt8 || dtype == at::kQInt8, op,
                   ": a quantized input must be quint8 or qint8, but is ", name_of(dtype));
  CHECK_ARGUMENT(op, quantized.qscheme() == at::kPerTensorAffine,
                 "a quantized input must have one scale for the whole tensor, but its scheme is ",
                 toString(quantized.qscheme()));
  return share_memory(at::empty({0}, quantized.options().dtype(c10::toUnderlying(dtype))),
                      quantized);
}

Tensor quantized_like(const Tensor& model, const Tensor& codes) {
  return share_memory(
      at::_empty_affine_quantized({0}, model.options(), model.q_scale(), model.q_zero_point()),
      codes);
}

Tensor call_on_codes(Arguments& arguments, const Tensor& codes) {
  return arguments.forward(arguments.handle(), codes)[0];
}

Results move_codes(Arguments& arguments) {
  const Tensor& input = arguments.data();
  return {quantized_like(input, call_on_codes(arguments, codes_of(arguments.op(), input)))};
}

Results average_codes(Arguments& arguments) {
  static const auto fixed = find_operator("quantized_avg_pool");
  static const auto adaptive = find_operator("_quantized_adaptive_avg_pool");
  const Tensor& input = arguments.data();
  const Tensor codes = codes_of(arguments.op(), input);
  const Results results = arguments.forward(is_adaptive(arguments) ? adaptive : fixed, codes,
                                            {{"scale", input.q_scale()},
                                             {"zero_point", input.q_zero_point()},
                                             {"output_scale", input.q_scale()},
                                             {"output_zero_point", input.q_zero_point()}});
  return {quantized_like(input, results[0])};
}

Results gather_codes(Arguments& arguments) {
  const Tensor& params = arguments.data();
  const Indexing indexing(arguments);
  const Tensor result = call_on_codes(arguments, codes_of(arguments.op(), params));
  if (params.q_zero_point() != 0 && !indexing.clamp) {
    // A bad index must give the real value zero. Gathering ones finds where those are.
    Sizes shape(params.sym_sizes());
    const auto slice_start =
        indexing.axis + std::ssize(indexing.axis_sizes(shape)) + indexing.inner_dims;
    std::fill(shape.begin() + slice_start, shape.end(), 1);
    const Tensor ones = at::ones({}, result.options().dtype(at::kBool)).expand_symint(shape);
    result.masked_fill_(call_on_codes(arguments, ones).logical_not(), params.q_zero_point());
  }
  return {quantized_like(params, result)};
}

}  // namespace

void register_quantized(torch::Library& library, const Record& record) {
  const auto keys = {c10::DispatchKey::QuantizedCPU, c10::DispatchKey::QuantizedCUDA};
  if (record.quantized == Quantized::nothing) {
    // Its own refusal of the dtype is clearer than the dispatcher's.
    if (!record.is_composite() && !record.dtypes.holds(at::kQInt8))
      implement(library, record, record.run, keys);
    return;
  }
  const Implementation run = record.quantized == Quantized::moving      ? move_codes
                             : record.quantized == Quantized::gathering ? gather_codes
                                                                        : average_codes;
  implement(library, record, run, keys);
}

}  // namespace torch_ops

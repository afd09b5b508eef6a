// Offers the CUDA kernels as a build of the CPU's, and gives library.py its controls.
#include <utility>

#include "cpu/runtime/builds.h"
#include "cuda/simd/divider.h"
#include "tests/kernels/cuda/buffers.h"
#include "tests/kernels/cuda/stream.h"

using namespace torch_ops;
using namespace tests;

namespace {

const Kernels& gpu = cuda_kernels();

template <auto kKernel>
void permute(const BlockGeometry& g, int64_t element_bytes, const void* source, void* target) {
  const int64_t bytes = g.batch * g.channels * g.block_cells() * g.depth_pixels() * element_bytes;
  with_arrays({reads("the source", source, bytes), fills("the target", target, bytes)},
              [&] { (gpu.*kKernel)(g, element_bytes, source, target); });
}

constexpr Kernels kChecked{
    .max_pool =
        [](auto& g, auto type, auto input, auto output, auto offsets) {
          with_arrays({reads("the input", input, g.input_size() * bytes_of(type)),
                       fills("the output", output, g.output_size() * bytes_of(type)),
                       fills("the offsets", offsets, offset_bytes(g))},
                      [&] { gpu.max_pool(g, type, input, output, offsets); });
        },
    .window_select =
        [](auto& g, auto type, auto input, auto offsets, auto output) {
          with_arrays({reads("the input", input, g.input_size() * bytes_of(type)),
                       reads("the offsets", offsets, offset_bytes(g)),
                       fills("the output", output, g.output_size() * bytes_of(type))},
                      [&] { gpu.window_select(g, type, input, offsets, output); });
        },
    .window_select_adjoint =
        [](auto& g, auto type, auto grad, auto offsets, auto result) {
          with_arrays({reads("the gradient", grad, g.output_size() * bytes_of(type)),
                       reads("the offsets", offsets, offset_bytes(g)),
                       fills("the result", result, g.input_size() * bytes_of(type))},
                      [&] { gpu.window_select_adjoint(g, type, grad, offsets, result); });
        },
    .window_indices =
        [](auto& g, auto offsets, auto indices) {
          with_arrays({reads("the offsets", offsets, offset_bytes(g)),
                       fills("the indices", indices, g.output_size() * 8)},
                      [&] { gpu.window_indices(g, offsets, indices); });
        },
    .avg_pool =
        [](auto& g, auto type, auto input, auto output) {
          with_arrays({reads("the input", input, g.input_size() * bytes_of(type)),
                       fills("the output", output, g.output_size() * bytes_of(type))},
                      [&] { gpu.avg_pool(g, type, input, output); });
        },
    .avg_pool_adjoint =
        [](auto& g, auto type, auto grad, auto result) {
          with_arrays({reads("the gradient", grad, g.output_size() * bytes_of(type)),
                       fills("the result", result, g.input_size() * bytes_of(type))},
                      [&] { gpu.avg_pool_adjoint(g, type, grad, result); });
        },
    .quantized_avg_pool =
        [](auto& g, auto& rule, auto type, auto input, auto output) {
          with_arrays({reads("the input", input, g.input_size()),
                       fills("the output", output, g.output_size())},
                      [&] { gpu.quantized_avg_pool(g, rule, type, input, output); });
        },
    .check_indices =
        [](auto& rule, auto count, auto indices, auto copy) {
          // These tensors are the CPU's, so a call may ask for no copy.
          std::vector<char> unwanted(copy == nullptr ? count * bytes_of(rule.type) : 0);
          if (copy == nullptr) copy = unwanted.data();
          int64_t first_bad = 0;
          with_arrays({reads("the indices", indices, count * bytes_of(rule.type)),
                       fills("the copy", copy, count * bytes_of(rule.type))},
                      [&] { first_bad = gpu.check_indices(rule, count, indices, copy); });
          return first_bad;
        },
    .gather =
        [](auto& g, auto element_bytes, auto params, auto indices, auto result, auto checks) {
          bool in_range = false;
          with_arrays(
              {reads("params", params, params_size(g) * element_bytes),
               reads("the indices", indices, index_bytes(g)),
               fills("the result", result, result_size(g) * element_bytes)},
              [&] { in_range = gpu.gather(g, element_bytes, params, indices, result, checks); });
          return in_range;
        },
    .scatter_sum =
        [](auto& g, auto type, auto updates, auto indices, auto offsets, auto result) {
          with_arrays({reads("the updates", updates, result_size(g) * bytes_of(type)),
                       reads("the indices", indices, index_bytes(g)),
                       reads("the offsets", offsets, offset_bytes(g)),
                       fills("the result", result, bins_size(g) * bytes_of(type))},
                      [&] { gpu.scatter_sum(g, type, updates, indices, offsets, result); });
        },
    .gather_reduce =
        [](auto& g, auto how, auto type, auto params, auto indices, auto offsets, auto result,
           auto winners) {
          with_arrays(
              {reads("params", params, params_size(g) * bytes_of(type)),
               reads("the indices", indices, index_bytes(g)),
               reads("the offsets", offsets, offset_bytes(g)),
               fills("the result", result, result_size(g) * bytes_of(type)),
               fills("the winners", winners, result_size(g) * 8)},
              [&] { gpu.gather_reduce(g, how, type, params, indices, offsets, result, winners); });
        },
    .scatter_reduce =
        [](auto& g, auto how, auto type, auto updates, auto indices, auto result, auto winners) {
          with_arrays({reads("the updates", updates, result_size(g) * bytes_of(type)),
                       reads("the indices", indices, index_bytes(g)),
                       fills("the result", result, bins_size(g) * bytes_of(type)),
                       fills("the winners", winners, bins_size(g) * 8)},
                      [&] { gpu.scatter_reduce(g, how, type, updates, indices, result, winners); });
        },
    .scatter_last =
        [](auto& g, auto bytes, auto updates, auto indices, auto result, auto checks) {
          bool in_range = false;
          with_arrays(
              {reads("the updates", updates, result_size(g) * bytes),
               reads("the indices", indices, index_bytes(g)),
               fills("the result", result, bins_size(g) * bytes)},
              [&] { in_range = gpu.scatter_last(g, bytes, updates, indices, result, checks); });
          return in_range;
        },
    .scatter_last_adjoint =
        [](auto& g, auto bytes, auto grad, auto indices, auto result) {
          with_arrays({reads("the gradient", grad, bins_size(g) * bytes),
                       reads("the indices", indices, index_bytes(g)),
                       fills("the result", result, result_size(g) * bytes)},
                      [&] { gpu.scatter_last_adjoint(g, bytes, grad, indices, result); });
        },
    .depth_to_space = permute<&Kernels::depth_to_space>,
    .space_to_depth = permute<&Kernels::space_to_depth>,
};

}  // namespace

std::span<const cpu::Build> cpu::builds() {
  static const Build build{"interpreted CUDA", 0, kChecked};
  return {&build, 1};
}

#pragma GCC visibility push(default)
extern "C" {

void set_largest_narrow_index(int limit) {
  narrow_limit = limit;
}

int take_faults() {
  return static_cast<int>(std::exchange(faults_seen, 0));
}

int64_t divide(int64_t dividend, int64_t divisor, int bits) {
  if (bits == 17) return cuda::SmallDivider(divisor).quotient(static_cast<int32_t>(dividend));
  if (bits == 64) return cuda::Divider<int64_t>(divisor).quotient(dividend);
  return cuda::Divider<int32_t>(divisor).quotient(static_cast<int32_t>(dividend));
}
}
#pragma GCC visibility pop

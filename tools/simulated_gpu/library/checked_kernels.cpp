// The CUDA kernels' table, with each call held to its device and to the exact bytes of its arrays.
#include "cuda/runtime/entry_points.h"
#include "tools/simulated_gpu/gpu.h"
#include "tools/simulated_gpu/library/arrays.h"
#include "tools/simulated_gpu/library/surroundings.h"

using namespace torch_ops;
using namespace simulated_gpu;

namespace {

void run_checked(std::initializer_list<Array> arrays, const std::function<void()>& call) {
  make_planted_mistake();
  int device = 0;
  cudaGetDevice(&device);
  for (const auto& [role, name, data, bytes] : arrays) {
    if (data == nullptr || bytes == 0 || device_of(data) == device) continue;
    const std::string fault = name + (" is not on device " + std::to_string(device));
    cuda::check_status(enqueue(nullptr, [=] { throw ptx::Fault(fault); }));
  }
  with_arrays(arrays, call);
}

template <auto kKernel>
void permute(const BlockGeometry& g, int64_t element_bytes, const void* source, void* target) {
  const int64_t bytes = g.batch * g.channels * g.block_cells() * g.depth_pixels() * element_bytes;
  run_checked({reads("the source", source, bytes), fills("the target", target, bytes)},
              [&] { kKernel(g, element_bytes, source, target); });
}

Array reads_rows(const char* name, const Edges& edges, const EdgeEnd& end, const Rows& rows,
                 int64_t element_bytes) {
  return reads(name, rows.data, edges.span(end, rows) * element_bytes);
}

// With the arrays that the edges hold, and three more.
void run_checked(const Edges& edges, Element type, Array first, Array second, Array third,
                 const std::function<void()>& call) {
  const EdgeEnd &source = edges.source, &target = edges.target;
  const int64_t count = edges.batch * edges.count, bytes = bytes_of(type);
  run_checked({first, second, third,
               reads("the sources", source.indices, count * bytes_of(source.rule.type)),
               reads("the targets", target.indices, count * bytes_of(target.rule.type)),
               reads("the offsets", target.bag_offsets, edges.batch * (target.nodes() + 1) * 8),
               reads("the weights", edges.weights, count * edges.heads * bytes),
               reads("the scales", edges.scales, edges.batch * target.nodes() * greatest(bytes, 4)),
               reads("the gate's weights", edges.gate_weights, count * edges.heads * bytes),
               reads_rows("the gate's params", edges, source, edges.gate_params, bytes),
               reads_rows("the gate's results", edges, target, edges.gate_results,
                          edges.gate == Gate::winners ? 8 : bytes)},
              call);
}

constexpr Kernels kChecked{
    .extreme_pool =
        [](auto& g, auto is_minimum, auto type, auto input, auto output, auto offsets) {
          run_checked({reads("the input", input, g.input_size() * bytes_of(type)),
                       fills("the output", output, g.output_size() * bytes_of(type)),
                       fills("the offsets", offsets, offset_bytes(g))},
                      [&] { cuda::extreme_pool(g, is_minimum, type, input, output, offsets); });
        },
    .window_select =
        [](auto& g, auto type, auto input, auto offsets, auto output) {
          run_checked({reads("the input", input, g.input_size() * bytes_of(type)),
                       reads("the offsets", offsets, offset_bytes(g)),
                       fills("the output", output, g.output_size() * bytes_of(type))},
                      [&] { cuda::window_select(g, type, input, offsets, output); });
        },
    .window_select_adjoint =
        [](auto& g, auto type, auto grad, auto offsets, auto result) {
          run_checked({reads("the gradient", grad, g.output_size() * bytes_of(type)),
                       reads("the offsets", offsets, offset_bytes(g)),
                       fills("the result", result, g.input_size() * bytes_of(type))},
                      [&] { cuda::window_select_adjoint(g, type, grad, offsets, result); });
        },
    .window_indices =
        [](auto& g, auto offsets, auto indices) {
          run_checked({reads("the offsets", offsets, offset_bytes(g)),
                       fills("the indices", indices, g.output_size() * 8)},
                      [&] { cuda::window_indices(g, offsets, indices); });
        },
    .avg_pool =
        [](auto& g, auto type, auto input, auto output) {
          run_checked({reads("the input", input, g.input_size() * bytes_of(type)),
                       fills("the output", output, g.output_size() * bytes_of(type))},
                      [&] { cuda::avg_pool(g, type, input, output); });
        },
    .avg_pool_adjoint =
        [](auto& g, auto type, auto grad, auto result) {
          run_checked({reads("the gradient", grad, g.output_size() * bytes_of(type)),
                       fills("the result", result, g.input_size() * bytes_of(type))},
                      [&] { cuda::avg_pool_adjoint(g, type, grad, result); });
        },
    .quantized_avg_pool =
        [](auto& g, auto& rule, auto type, auto input, auto output) {
          run_checked({reads("the input", input, g.input_size()),
                       fills("the output", output, g.output_size())},
                      [&] { cuda::quantized_avg_pool(g, rule, type, input, output); });
        },
    .check_indices =
        [](auto& rule, auto count, auto indices, auto copy, auto asserter) {
          int64_t bad = 0;
          run_checked({reads("the indices", indices, count * bytes_of(rule.type)),
                       fills("the copy", copy, count * bytes_of(rule.type))},
                      [&] { bad = cuda::check_indices(rule, count, indices, copy, asserter); });
          return bad;
        },
    .check_offsets =
        [](auto& rule, auto lists, auto offsets, auto asserter) {
          int64_t bad = 0;
          run_checked({reads("the offsets", offsets, lists * rule.length * 8)},
                      [&] { bad = cuda::check_offsets(rule, lists, offsets, asserter); });
          return bad;
        },
    .gather =
        [](auto& g, auto element_bytes, auto params, auto indices, auto result, auto checks,
           auto asserter) {
          bool in_range = false;
          run_checked({reads("params", params, params_size(g) * element_bytes),
                       reads("the indices", indices, index_bytes(g)),
                       fills("the result", result, result_size(g) * element_bytes)},
                      [&] {
                        in_range = cuda::gather(g, element_bytes, params, indices, result, checks,
                                                asserter);
                      });
          return in_range;
        },
    .scatter_sum =
        [](auto& g, auto type, auto updates, auto indices, auto offsets, auto result) {
          run_checked({reads("the updates", updates, result_size(g) * bytes_of(type)),
                       reads("the indices", indices, index_bytes(g)),
                       reads("the offsets", offsets, offset_bytes(g)),
                       fills("the result", result, bins_size(g) * bytes_of(type))},
                      [&] { cuda::scatter_sum(g, type, updates, indices, offsets, result); });
        },
    .gather_reduce =
        [](auto& g, auto how, auto type, auto params, auto indices, auto offsets, auto result,
           auto winners) {
          run_checked({reads("params", params, params_size(g) * bytes_of(type)),
                       reads("the indices", indices, index_bytes(g)),
                       reads("the offsets", offsets, offset_bytes(g)),
                       fills("the result", result, result_size(g) * bytes_of(type)),
                       fills("the winners", winners, result_size(g) * 8)},
                      [&] {
                        cuda::gather_reduce(g, how, type, params, indices, offsets, result,
                                            winners);
                      });
        },
    .scatter_reduce =
        [](auto& g, auto how, auto type, auto updates, auto indices, auto result, auto winners) {
          run_checked(
              {reads("the updates", updates, result_size(g) * bytes_of(type)),
               reads("the indices", indices, index_bytes(g)),
               fills("the result", result, bins_size(g) * bytes_of(type)),
               fills("the winners", winners, bins_size(g) * 8)},
              [&] { cuda::scatter_reduce(g, how, type, updates, indices, result, winners); });
        },
    .multiply_in_order =
        [](auto& g, auto type, auto& products) {
          const int64_t bytes = result_size(g) * bytes_of(type);
          run_checked(
              {reads("the indices", products.indices, index_bytes(g)),
               reads("the factors", products.factors, bytes),
               reads("the terms", products.terms, bytes), fills("what is met", products.met, bytes),
               fills("the totals", products.totals, bins_size(g) * bytes_of(type))},
              [&] { cuda::multiply_in_order(g, type, products); });
        },
    .multiply_others =
        [](auto& g, auto type, auto factors, auto indices, auto result) {
          const int64_t bytes = result_size(g) * bytes_of(type);
          run_checked(
              {reads("the factors", factors, bytes), reads("the indices", indices, index_bytes(g)),
               fills("the result", result, bytes)},
              [&] { cuda::multiply_others(g, type, factors, indices, result); });
        },
    .number_bags =
        [](auto& rule, auto lists, auto offsets, auto numbers) {
          run_checked({reads("the offsets", offsets, lists * rule.length * 8),
                       fills("the numbers", numbers, lists * rule.lookups * 8)},
                      [&] { cuda::number_bags(rule, lists, offsets, numbers); });
        },
    .group =
        [](auto& g, auto indices, auto order, auto offsets) {
          run_checked({reads("the indices", indices, index_bytes(g)),
                       fills("the order", order, g.batch.count() * g.lookups * 8),
                       fills("the offsets", offsets, g.batch.count() * (g.index.bins() + 1) * 8)},
                      [&] { cuda::group(g, indices, order, offsets); });
        },
    .reduce_edges =
        [](auto& edges, auto is_reversed, auto how, auto type, auto& rows, auto result,
           auto winners) {
          const EdgeEnd& from = is_reversed ? edges.target : edges.source;
          const EdgeEnd& to = is_reversed ? edges.source : edges.target;
          const int64_t size = edges.batch * to.nodes() * edges.row_size();
          run_checked(edges, type, reads_rows("the rows", edges, from, rows, bytes_of(type)),
                      fills("the result", result, size * bytes_of(type)),
                      fills("the winners", winners, size * 8), [&] {
                        cuda::reduce_edges(edges, is_reversed, how, type, rows, result, winners);
                      });
        },
    .dot_edges =
        [](auto& edges, auto type, auto& at_sources, auto& at_targets, auto result) {
          const int64_t bytes = bytes_of(type);
          run_checked(edges, type,
                      reads_rows("the sources' rows", edges, edges.source, at_sources, bytes),
                      reads_rows("the targets' rows", edges, edges.target, at_targets, bytes),
                      fills("the result", result, edges.batch * edges.count * edges.heads * bytes),
                      [&] { cuda::dot_edges(edges, type, at_sources, at_targets, result); });
        },
    .scatter_last =
        [](auto& g, auto bytes, auto updates, auto indices, auto result, auto checks) {
          bool in_range = false;
          run_checked(
              {reads("the updates", updates, result_size(g) * bytes),
               reads("the indices", indices, index_bytes(g)),
               fills("the result", result, bins_size(g) * bytes)},
              [&] { in_range = cuda::scatter_last(g, bytes, updates, indices, result, checks); });
          return in_range;
        },
    .scatter_last_adjoint =
        [](auto& g, auto bytes, auto grad, auto indices, auto result) {
          run_checked({reads("the gradient", grad, bins_size(g) * bytes),
                       reads("the indices", indices, index_bytes(g)),
                       fills("the result", result, result_size(g) * bytes)},
                      [&] { cuda::scatter_last_adjoint(g, bytes, grad, indices, result); });
        },
    .depth_to_space = permute<cuda::depth_to_space>,
    .space_to_depth = permute<cuda::space_to_depth>,
};

}  // namespace

const Kernels& torch_ops::cuda_kernels() {
  return kChecked;
}

// Worked examples of every function of the C++ API. Each option changes one of the results.
#include <ATen/ops/arange.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/tensor.h>
#include <torch/csrc/autograd/function.h>
#include <torch_ops/torch_ops.h>

#include "tests/support/check.h"

using namespace torch_ops;

namespace {

at::Tensor floats(std::initializer_list<float> values, at::IntArrayRef shape = {1, 1, -1}) {
  return at::tensor(values).view(shape).detach().requires_grad_();
}

at::Tensor longs(std::initializer_list<int64_t> values, at::IntArrayRef shape = {-1}) {
  return at::tensor(values).view(shape);
}

bool has(const at::Tensor& tensor, std::initializer_list<double> values) {
  return tensor.flatten().to(at::kDouble).equal(at::tensor(values));
}

// Of half the squared norm of `y`.
at::Tensor gradient(const at::Tensor& y, const at::Tensor& x) {
  x.mutable_grad().reset();
  y.backward(y.detach());
  return x.grad();
}

void pooling() {
  const at::Tensor x = floats({1, 5, 2, 4, 3});
  tests::run("max_pool", [&] {
    CHECK_THAT(has(max_pool(x, {{2}}), {5, 4}));
    CHECK_THAT(has(max_pool(x, {.kernel_size = {2}, .ceil_mode = true}), {5, 4, 3}));
    CHECK_THAT(has(max_pool(x, {.kernel_size = {2}, .padding = {1, 0}}), {1, 5, 4}));
    CHECK_THAT(has(max_pool(x, {.kernel_size = {2}, .stride = {1}, .dilation = {2}}), {2, 5, 3}));
    CHECK_THAT(has(max_pool(x, {.kernel_size = {2}, .auto_pad = AutoPad::same_upper}), {5, 4, 3}));
    CHECK_THAT(has(max_pool(x, {.kernel_size = {2}, .auto_pad = AutoPad::same_lower}), {1, 5, 4}));
    CHECK_THAT(has(max_pool(x, {.kernel_size = {2}, .ceil_mode = true, .auto_pad = AutoPad::valid}),
                   {5, 4}));
    CHECK_THAT(has(gradient(max_pool(x, {{2}, {1}}), x), {0, 10, 0, 8, 0}));
    CHECK_THAT(tests::throws<c10::ValueError>("max_pool: kernel_size", [&] { max_pool(x, {}); }));
  });
  tests::run("max_pool_with_indices", [&] {
    const auto [values, indices] = max_pool_with_indices(x, {{2}});
    CHECK_THAT(has(values, {5, 4}) && has(indices, {1, 3}));
    CHECK_THAT(has(gradient(values, x), {0, 5, 0, 4, 0}));
  });
  tests::run("min_pool", [&] {
    CHECK_THAT(has(min_pool(x, {.kernel_size = {2}, .auto_pad = AutoPad::same_upper}), {1, 2, 3}));
    CHECK_THAT(has(gradient(min_pool(x, {{2}}), x), {1, 0, 2, 0, 0}));
  });
  tests::run("min_pool_with_indices", [&] {
    const auto [values, indices] = min_pool_with_indices(x, {{2}});
    CHECK_THAT(has(values, {1, 2}) && has(indices, {0, 2}));
  });
  tests::run("depthwise_max_pool", [] {
    const at::Tensor square = floats({1, 4, 3, 2}, {1, 2, 2});
    CHECK_THAT(has(depthwise_max_pool(square, 2), {3, 4}));
    CHECK_THAT(has(depthwise_max_pool(square, 2, -1), {4, 3}));
    CHECK_THAT(has(gradient(depthwise_max_pool(square, 2), square), {0, 4, 3, 0}));
  });
  const at::Tensor indices = longs({1, 1, 3}, {1, 1, 3});
  tests::run("max_pool_grad", [&] {
    const at::Tensor grad = floats({1, 2, 4});
    CHECK_THAT(has(max_pool_grad(grad, indices, x), {0, 3, 0, 4, 0}));
    CHECK_THAT(has(gradient(max_pool_grad(grad, indices, x), grad), {3, 3, 4}));
  });
  tests::run("max_pool_grad_grad", [&] {
    CHECK_THAT(has(max_pool_grad_grad(x, indices), {5, 5, 4}));
    CHECK_THAT(has(gradient(max_pool_grad_grad(x, indices), x), {0, 10, 0, 4, 0}));
  });
  const PoolWindow same{.kernel_size = {2}, .auto_pad = AutoPad::same_upper};
  tests::run("avg_pool", [&] {
    CHECK_THAT(has(avg_pool(x, same), {3, 3, 3}));
    CHECK_THAT(has(avg_pool(x, same, {.count_include_pad = true}), {3, 3, 1.5}));
    CHECK_THAT(has(avg_pool(x, same, {.divisor_override = 1}), {6, 6, 3}));
    CHECK_THAT(has(gradient(avg_pool(x, same), x), {1.5, 1.5, 1.5, 1.5, 3}));
    CHECK_THAT(
        tests::throws<c10::TypeError>("avg_pool: the dtype", [&] { avg_pool(indices, same); }));
  });
  tests::run("lp_pool", [&] {
    const at::Tensor sides = floats({-3, 4, 12});
    CHECK_THAT(has(lp_pool(sides, 1, same), {7, 12}));
    CHECK_THAT(has(lp_pool(sides, 2, {{3}}), {13}));
    CHECK_THAT(has(gradient(lp_pool(sides, 2, same), sides), {-3, 4, 12}));
  });
  tests::run("quantized_avg_pool", [&] {
    // Each mean is the code 3, which stands for 4 * (3 - 1) = 8.
    const at::Tensor codes = x.to(at::kByte);
    CHECK_THAT(has(quantized_avg_pool(codes, {4, 1}, {0.5, 7}, same), {23, 23, 23}));
    CHECK_THAT(has(quantized_avg_pool(codes, {4, 1}, {0.5, 7}, same, {.count_include_pad = true}),
                   {23, 23, 15}));
  });
}

void pooling_to_a_size() {
  // Its three adaptive windows are [1, 5], [5, 0, 4] and [4, 8].
  const at::Tensor x = floats({1, 5, 0, 4, 8});
  tests::run("adaptive_avg_pool", [&] {
    CHECK_THAT(has(adaptive_avg_pool(x, 3), {3, 3, 6}));
    CHECK_THAT(has(gradient(adaptive_avg_pool(x, 3), x), {1.5, 2.5, 1, 4, 3}));
    CHECK_THAT(tests::throws<c10::ValueError>("adaptive_avg_pool: output_size",
                                              [&] { adaptive_avg_pool(x, -1); }));
  });
  tests::run("adaptive_max_pool", [&] {
    CHECK_THAT(has(adaptive_max_pool(x, 3), {5, 5, 8}));
    CHECK_THAT(has(gradient(adaptive_max_pool(x, 3), x), {0, 10, 0, 0, 8}));
  });
  tests::run("adaptive_max_pool_with_indices", [&] {
    const auto [values, indices] = adaptive_max_pool_with_indices(x, 3);
    CHECK_THAT(has(values, {5, 5, 8}) && has(indices, {1, 1, 4}));
  });
  tests::run("max_unpool", [] {
    const at::Tensor values = floats({1, 2, 3}), indices = longs({1, 1, 3}, {1, 1, 3});
    CHECK_THAT(has(max_unpool(values, indices, 4), {0, 2, 0, 3}));
    CHECK_THAT(has(gradient(max_unpool(values, indices, 4), values), {0, 2, 3}));
    CHECK_THAT(tests::throws<c10::IndexError>("indices[0, 0, 2] = 3",
                                              [&] { max_unpool(values, indices, 3); }));
  });
}

void gathers() {
  const at::Tensor table = floats({1, 2, 3, 4, 5, 6}, {2, 3});
  tests::run("gather", [&] {
    CHECK_THAT(has(gather(table, longs({1})), {4, 5, 6}));
    CHECK_THAT(has(gather(table, longs({2}), {.axis = 1}), {3, 6}));
    CHECK_THAT(has(gather(table, longs({2, 0}), {.batch_dims = 1}), {3, 4}));
    CHECK_THAT(has(gather(table, longs({-1}), {.out_of_range = OutOfRange::zero}), {0, 0, 0}));
    CHECK_THAT(has(gather(table, longs({-1}), {.out_of_range = OutOfRange::clamp}), {1, 2, 3}));
    CHECK_THAT(tests::throws<c10::IndexError>("indices[0] = -1", [&] {
      gather(table, longs({-1}), {.out_of_range = OutOfRange::assertion});
    }));
    CHECK_THAT(has(gather(table, longs({-1}), {.wrap_negative = true}), {4, 5, 6}));
    CHECK_THAT(has(gradient(gather(table, longs({1, 1})), table), {0, 0, 0, 8, 10, 12}));
    CHECK_THAT(gradient(gather(table, longs({1}), {.sparse_grad = true}), table).is_sparse());
    CHECK_THAT(
        tests::throws<c10::IndexError>("indices[0] = 2", [&] { gather(table, longs({2})); }));
  });
  tests::run("gather_nd", [&] {
    CHECK_THAT(has(gather_nd(table, longs({1, 2})), {6}));
    CHECK_THAT(has(gather_nd(table, longs({1, 2}, {2, 1}), {.batch_dims = 1}), {2, 6}));
    CHECK_THAT(has(gather_nd(table, longs({1, 3}), {.out_of_range = OutOfRange::zero}), {0}));
    CHECK_THAT(has(gather_nd(table, longs({0, -1}), {.wrap_negative = true}), {3}));
    CHECK_THAT(has(gradient(gather_nd(table, longs({1, 2})), table), {0, 0, 0, 0, 0, 6}));
  });
}

void reductions() {
  const at::Tensor table = floats({1, 2, 3, 4, 5, 6}, {2, 3});
  tests::run("gather_elements", [&] {
    CHECK_THAT(has(gather_elements(table, longs({1, 0, 1}, {1, 3})), {4, 2, 6}));
    CHECK_THAT(
        has(gather_elements(table, longs({-1, 3}, {2, 1}),
                            {.axis = 1, .out_of_range = OutOfRange::zero, .wrap_negative = true}),
            {3, 0}));
  });
  tests::run("gather_reduce", [&] {
    CHECK_THAT(has(gather_reduce(table, longs({1, 1, 0})), {9, 12, 15}));
    CHECK_THAT(has(gather_reduce(table, longs({0, 1, 2}),
                                 {.axis = 1, .reduce = Reduce::max, .offsets = longs({0, 2, 3})}),
                   {2, 3, 5, 6}));
    CHECK_THAT(has(gather_reduce(table, longs({0, -1, 5, 1}, {2, 2}),
                                 {.batch_dims = 1,
                                  .reduce = Reduce::mean,
                                  .out_of_range = OutOfRange::zero,
                                  .wrap_negative = true}),
                   {2, 5}));
    CHECK_THAT(tests::throws("but got \"last\"",
                             [&] { gather_reduce(table, longs({0}), {.reduce = Reduce::last}); }));
  });
  tests::run("scatter", [&] {
    CHECK_THAT(has(scatter(table, longs({1, 1}), 2), {0, 0, 0, 5, 7, 9}));
    CHECK_THAT(has(scatter(table, longs({-1, 1, 7}), 2,
                           {.axis = 1,
                            .reduce = Reduce::min,
                            .out_of_range = OutOfRange::zero,
                            .wrap_negative = true}),
                   {0, 1, 0, 4}));
    CHECK_THAT(has(scatter(table, longs({1, 0}), 2, {.axis = 2, .batch_dims = 1}),
                   {0, 1, 0, 2, 0, 3, 4, 0, 5, 0, 6, 0}));
    CHECK_THAT(has(gradient(scatter(table, longs({0, 0}), 1, {.reduce = Reduce::last}), table),
                   {0, 0, 0, 4, 5, 6}));
  });
  tests::run("scatter_nd", [&] {
    CHECK_THAT(has(scatter_nd(table, longs({0, 1, 0, 1}, {2, 2}), {1, 2}), {0, 0, 0, 5, 7, 9}));
    CHECK_THAT(has(scatter_nd(table, longs({-2, 9}, {2, 1}), {2},
                              {.batch_dims = 1,
                               .reduce = Reduce::max,
                               .out_of_range = OutOfRange::clamp,
                               .wrap_negative = true}),
                   {1, 2, 3, 0, 0, 0, 0, 0, 0, 4, 5, 6}));
  });
  tests::run("scatter_elements", [&] {
    const at::Tensor indices = longs({0, 0, 1, -1, 5, 1}, {2, 3});
    CHECK_THAT(has(scatter_elements(table, indices, 2,
                                    {.axis = 1,
                                     .reduce = Reduce::mean,
                                     .out_of_range = OutOfRange::zero,
                                     .wrap_negative = true}),
                   {1.5, 3, 0, 5}));
  });
}

void edges() {
  const at::Tensor nodes = floats({1, 2, 3, 4}, {2, 2}), weights = floats({1, 2, -1}, {3});
  const at::Tensor sources = longs({1, 0, -1}, {3}), targets = longs({0, 0, 2}, {3});
  const auto both_have = [](const auto& pair, std::initializer_list<double> first,
                            std::initializer_list<double> second) {
    return has(std::get<0>(pair), first) && has(std::get<1>(pair), second);
  };
  tests::run("gather_scatter", [&] {
    CHECK_THAT(
        has(gather_scatter(nodes, sources, targets, 3, {.weights = weights, .wrap_negative = true}),
            {5, 8, 0, 0, -3, -4}));
  });
  tests::run("gather_scatter_with_indices", [&] {
    CHECK_THAT(both_have(gather_scatter_with_indices(
                             nodes, sources, targets, 1,
                             {.axis = 1, .reduce = Reduce::min, .out_of_range = OutOfRange::zero}),
                         {1, 3}, {1, 1}));
  });
  tests::run("weighted bags", [&] {
    CHECK_THAT(
        has(gather_reduce(nodes, sources, {.wrap_negative = true, .weights = weights}), {2, 4}));
  });
  tests::run("gather_reduce_with_indices", [&] {
    CHECK_THAT(both_have(gather_reduce_with_indices(nodes, longs({0, 1}, {2})), {3, 4}, {1, 1}));
  });
  tests::run("scatter_with_indices", [&] {
    CHECK_THAT(both_have(scatter_with_indices(weights, targets, 3), {2, 0, -1}, {1, -1, 2}));
  });
  tests::run("scatter_elements_with_indices", [&] {
    CHECK_THAT(
        both_have(scatter_elements_with_indices(weights, targets, 3, {.reduce = Reduce::min}),
                  {1, 0, -1}, {0, -1, 2}));
  });
  tests::run("gather_dot", [&] {
    CHECK_THAT(has(gather_dot(nodes, sources, nodes, targets, {.out_of_range = OutOfRange::clamp}),
                   {11, 5, 11}));
  });
  tests::run("scatter_softmax", [&] {
    CHECK_THAT(has(scatter_softmax(floats({7, 7, 1}, {3}), targets, 3), {0.5, 0.5, 1}));
    CHECK_THAT(has(scatter_softmax(floats({7}, {1}), longs({0}, {1}), 1, {.log = true}), {0}));
  });
  tests::run("group", [&] {
    CHECK_THAT(both_have(group(sources, 2, {.wrap_negative = true}), {1, 0, 2}, {0, 1, 3}));
  });
}

void permutations() {
  tests::run("depth_to_space", [] {
    const at::Tensor depth = floats({1, 2, 3, 4}, {1, 4, 1});
    CHECK_THAT(has(depth_to_space(depth, 2), {1, 3, 2, 4}));
    CHECK_THAT(has(depth_to_space(depth, 2, ChannelOrder::crd), {1, 2, 3, 4}));
    CHECK_THAT(has(gradient(depth_to_space(depth, 2), depth), {1, 2, 3, 4}));
  });
  tests::run("space_to_depth", [] {
    const at::Tensor space = floats({1, 2, 3, 4}, {1, 2, 2});
    CHECK_THAT(has(space_to_depth(space, 2), {1, 3, 2, 4}));
    CHECK_THAT(has(space_to_depth(space, 2, ChannelOrder::crd), {1, 2, 3, 4}));
    CHECK_THAT(has(gradient(space_to_depth(space, 2), space), {1, 2, 3, 4}));
  });
}

void acceleration() {
  tests::run("accelerate", [] {
    const at::Tensor x = at::arange(16384.0).view({1, 1, 128, 128}).detach().requires_grad_();
    const auto is_ours = [&] {
      return at::max_pool2d(x, 2).grad_fn()->name() == "MaxPoolBackward";
    };
    CHECK_THAT(tests::throws<c10::ValueError>("devices must be cpu or cuda", [] {
      const Acceleration refused = accelerate({at::kCPU, at::kMPS});
    }));
    CHECK_THAT(!is_ours());
    {
      Acceleration first = accelerate();
      const Acceleration second = accelerate(), moved = std::move(first);
      CHECK_THAT(is_ours() && has(at::max_pool2d(x, 64), {8127, 8191, 16319, 16383}));
    }
    CHECK_THAT(!is_ours());
    Acceleration handle = accelerate();
    const at::Tensor y = at::max_pool2d(x, 128);
    handle.remove();
    CHECK_THAT(!is_ours() && has(gradient(y, x).sum(), {16383}));
  });
}

}  // namespace

int main() {
  pooling();
  pooling_to_a_size();
  gathers();
  reductions();
  edges();
  permutations();
  acceleration();
}

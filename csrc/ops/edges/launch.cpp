#include "ops/edges/launch.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/ones.h>

#include "ops/layout.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

// The kernels' view of a graph, and the tensors behind it.
class EdgeLaunch {
 public:
  explicit EdgeLaunch(const Graph& graph)
      : graph_(graph),
        like_(graph.source.indices),
        dtype_(c10::isFloatingType(graph.dtype) ? graph.dtype : at::kLong) {
    const Indexing& source = graph.source;
    edges_ = {.batch = 1, .count = count_of(Shaped::as_weights), .heads = 1, .width = 1};
    for (int64_t axis = 0; axis < std::ssize(graph.params_shape); ++axis) {
      if (axis == source.axis) continue;
      int64_t& size = axis < source.batch_dims ? edges_.batch
                      : graph.is_shared(axis)  ? edges_.width
                                               : edges_.heads;
      size *= graph.params_shape[axis].expect_int();
    }
    edges_.source.rule.axes = {.rank = 1, .sizes = {count_of(Shaped::as_params)}, .strides = {1}};
    edges_.target.rule.axes = {.rank = 1, .sizes = {count_of(Shaped::as_results)}, .strides = {1}};
    is_empty_ = edges_.count == 0 || edges_.row_size() == 0 || edges_.source.nodes() == 0 ||
                edges_.target.nodes() == 0;
    if (is_empty_) return;

    read_end(edges_.source, source.indices);
    if (graph.targets.defined()) {
      read_end(edges_.target, graph.targets);
    } else if (source.offsets.defined()) {
      edges_.target.bag_offsets = static_cast<const int64_t*>(dense(source.offsets, at::kLong));
    } else {
      edges_.period = source.indices.size(-1);
    }
    edges_.gate = graph.gate;
    edges_.gate_weights = weights(graph.gate_weights);
    edges_.gate_params = rows(graph.gate_params, Shaped::as_params, dtype_);
    edges_.gate_results = rows(graph.gate_results, Shaped::as_results,
                               graph.gate == Gate::winners ? at::kLong : dtype_);
  }

  void reduce(const Results& results, Statistic statistic) {
    if (is_empty_) return clear(results);
    if (statistic != Statistic::sum && graph_.weights.defined() && wrapping_shift(graph_.dtype) > 0)
      return select_wrapped(results, statistic);
    // Dividing a sum is more exact than scaling its terms, but one of 16 bits could overflow.
    const bool divides = graph_.counts.defined() && dtype_ == at::toOpMathType(dtype_);
    const Rows params = rows(graph_.params, Shaped::as_params, dtype_);
    const Tensor ties = graph_.gate == Gate::ties ? count_ties() : Tensor();
    reduce_into(results, weighed(/*is_scaled=*/!divides), /*is_reversed=*/false, statistic, params);
    if (ties.defined()) results[0].div_(ties);
    if (!divides) return;
    const Tensor sums = ordered(results[0], Shaped::as_results);
    at::DimVector shape(graph_.counts.sizes());
    shape.resize(sums.dim(), 1);
    sums.div_(divisors().view(shape));
  }

  void sum_reversed(const Tensor& result) {
    if (is_empty_) return clear({result});
    reduce_into({result}, weighed(/*is_scaled=*/true), /*is_reversed=*/true, Statistic::sum,
                gradient());
  }

  void dot(const Tensor& result) {
    if (is_empty_) return clear({result});
    const Rows params = rows(graph_.params, Shaped::as_params, dtype_), grad = gradient();
    const Edges edges = weighed(/*is_scaled=*/true);
    fill({result}, Shaped::as_weights, [&](const Results& own) {
      kernels_for(like_).dot_edges(edges, element_of(dtype_), params, grad,
                                   own[0].mutable_data_ptr());
    });
  }

 private:
  // Products wrap around as those of a narrower integer do, if they are kept in the top bits.
  static int64_t wrapping_shift(at::ScalarType dtype) {
    const bool is_signed_integer =
        c10::isIntegralType(dtype, /*includeBool=*/false) && c10::isSignedType(dtype);
    return is_signed_integer ? 64 - 8 * static_cast<int64_t>(c10::elementSize(dtype)) : 0;
  }

  void select_wrapped(const Results& results, Statistic statistic) {
    const int64_t shift = wrapping_shift(graph_.dtype);
    const Tensor params = graph_.params.to(at::kLong).bitwise_left_shift(shift);
    Results wide = results;
    wide[0] = allocate(like_, results[0].sym_sizes(), at::kLong);
    reduce_into(wide, weighed(/*is_scaled=*/false), /*is_reversed=*/false, statistic,
                rows(params, Shaped::as_params, dtype_));
    results[0].copy_(wide[0].bitwise_right_shift_(shift));
  }

  int64_t count_of(Shaped shaped) const {
    return c10::multiply_integers(graph_.own_shape(shaped)).expect_int();
  }

  const void* dense(const Tensor& tensor, at::ScalarType dtype) {
    return kept_.emplace_back(densify(tensor.scalar_type() == dtype ? tensor : tensor.to(dtype)))
        .const_data_ptr();
  }

  void read_end(EdgeEnd& end, const Tensor& indices) {
    const at::ScalarType dtype = index_dtype(indices.scalar_type());
    end = {{element_of(dtype), end.rule.axes, graph_.source.wrap_negative, graph_.source.clamp},
           dense(indices, dtype)};
  }

  // As [batch][its own axes][heads][width].
  Tensor ordered(const Tensor& tensor, Shaped shaped) const {
    at::DimVector order, heads, width;
    for (int64_t axis = 0, next = 0; axis < std::ssize(graph_.params_shape); ++axis) {
      if (axis == graph_.source.axis) {
        for (size_t left = graph_.own_shape(shaped).size(); left > 0; --left)
          order.push_back(next++);
      } else if (!graph_.is_shared(axis)) {
        (axis < graph_.source.batch_dims ? order : heads).push_back(next++);
      } else if (shaped != Shaped::as_weights) {
        width.push_back(next++);
      }
    }
    order.append(heads);
    order.append(width);
    return std::ranges::is_sorted(order) ? tensor : tensor.permute(order);
  }

  const void* weights(const Tensor& tensor) {
    return tensor.defined() ? dense(ordered(tensor, Shaped::as_weights), dtype_) : nullptr;
  }

  // Rows that repeat, as in the gradient of a sum, are copied once.
  Rows rows(const Tensor& tensor, Shaped shaped, at::ScalarType dtype) {
    if (!tensor.defined()) return {};
    Tensor table = ordered(tensor, shaped);
    if (table.is_contiguous() && table.scalar_type() == dtype)
      return {table.const_data_ptr(), count_of(shaped) * edges_.row_size(), edges_.row_size()};
    const int64_t leading = graph_.source.batch_dims + std::ssize(graph_.own_shape(shaped));
    const Tensor row =
        table.as_strided(table.sizes().slice(leading), table.strides().slice(leading));
    if (!row.is_contiguous() || table.scalar_type() != dtype) {
      const Tensor distinct = without_repeats(table, {0, leading});
      table = allocate(table, distinct.sym_sizes(), dtype).copy_(distinct).expand_as(table);
    }
    const Tensor& flat =
        kept_.emplace_back(table.reshape({edges_.batch, count_of(shaped), edges_.row_size()}));
    return {flat.const_data_ptr(), flat.stride(0), flat.stride(1)};
  }

  Tensor divisors() const { return graph_.counts.to(at::toOpMathType(dtype_)).clamp_min_(1); }

  Edges weighed(bool is_scaled) {
    Edges edges = edges_;
    edges.weights = weights(graph_.weights);
    if (is_scaled && graph_.counts.defined())
      edges.scales = dense(divisors().reciprocal_(), at::toOpMathType(dtype_));
    return edges;
  }

  // As stock's scatter_reduce counts them, which includes the zero that a result starts from.
  Tensor count_ties() {
    const Tensor ties = allocate(like_, graph_.shape(Shaped::as_results), dtype_);
    const Tensor ones = at::ones(edges_.row_size(), like_.options().dtype(dtype_));
    reduce_into({ties}, edges_, /*is_reversed=*/false, Statistic::sum, {ones.const_data_ptr()});
    return ties.add_(graph_.gate_results.eq(0));
  }

  Rows gradient() {
    return rows(
        graph_.gate == Gate::ties ? kept_.emplace_back(graph_.grad.div(count_ties())) : graph_.grad,
        Shaped::as_results, dtype_);
  }

  static void clear(const Results& results) {
    results[0].zero_();
    if (results.size() > 1) results[1].fill_(-1);
  }

  // Calls write(arrays) with the results, or with stand-ins in the kernels' order and dtype.
  template <class Write>
  void fill(const Results& results, Shaped shaped, const Write& write) const {
    Results views, arrays;
    for (const Tensor& result : results) {
      const Tensor& view = views.emplace_back(ordered(result, shaped));
      const at::ScalarType dtype = arrays.empty() ? dtype_ : at::kLong;
      const bool fits = view.is_contiguous() && view.scalar_type() == dtype;
      arrays.push_back(fits ? view : allocate(view, view.sym_sizes(), dtype));
    }
    write(arrays);
    for (size_t i = 0; i < views.size(); ++i) {
      if (!arrays[i].is_same(views[i])) views[i].copy_(arrays[i]);
    }
  }

  void reduce_into(const Results& results, const Edges& edges, bool is_reversed,
                   Statistic statistic, const Rows& table) const {
    fill(results, is_reversed ? Shaped::as_params : Shaped::as_results, [&](const Results& own) {
      kernels_for(like_).reduce_edges(
          edges, is_reversed, statistic, element_of(dtype_), table, own[0].mutable_data_ptr(),
          own.size() > 1 ? own[1].mutable_data_ptr<int64_t>() : nullptr);
    });
  }

  const Graph& graph_;
  const Tensor& like_;
  at::ScalarType dtype_;  // that the kernels compute in
  Edges edges_{};         // without weights or scales
  bool is_empty_;
  c10::SmallVector<Tensor, 8> kept_;
};

}  // namespace

void reduce_messages_into(const Results& results, const Graph& graph, Statistic statistic) {
  EdgeLaunch(graph).reduce(results, statistic);
}

void sum_reversed_into(const Tensor& result, const Graph& graph) {
  EdgeLaunch(graph).sum_reversed(result);
}

void dot_into(const Tensor& result, const Graph& graph) {
  EdgeLaunch(graph).dot(result);
}

}  // namespace torch_ops

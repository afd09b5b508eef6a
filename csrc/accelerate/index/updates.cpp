// index_put_, index_add, index_reduce, scatter_add and scatter_reduce, which are all one Update.
#include <ATen/ops/_index_put_impl.h>
#include <ATen/ops/index_add.h>
#include <ATen/ops/index_put.h>
#include <ATen/ops/index_reduce.h>
#include <ATen/ops/scatter_add.h>
#include <ATen/ops/scatter_reduce.h>

#include "accelerate/index/reduction_gradients.h"
#include "accelerate/index/subscript.h"
#include "ops/index/update.h"
#include "ops/layout.h"

namespace torch_ops {
namespace {

// From a tensor's first byte to beyond its last.
std::pair<const std::byte*, const std::byte*> extent_of(const Tensor& tensor) {
  const auto* const first = static_cast<const std::byte*>(tensor.const_data_ptr());
  return {first, first + at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(),
                                                          tensor.element_size())};
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  const auto [a_begin, a_end] = extent_of(a);
  const auto [b_begin, b_end] = extent_of(b);
  return std::less()(a_begin, b_end) && std::less()(b_begin, a_end);
}

// What a call's check() leaves for its write().
struct CheckedUpdate {
  Update update;
  Indexing indexing;
  Tensor updates;

  CheckedUpdate(Update update, const Indexing& given, const Tensor& destination, Tensor source)
      : update(std::move(update)), indexing(given), updates(std::move(source)) {
    check_shape(given.op, "source", updates, given.result_shape(destination.sym_sizes()));
    CHECK_ARGUMENT(given.op, updates.numel() > 0, "there is nothing to write");
    indexing = asserted(given.without_expanded_axes(), destination.sym_sizes());
  }

  void apply(const Tensor& destination) const { update.apply(destination, indexing, updates); }
};

// For an update of `count` elements, which is none that we know if it is absent.
Objection update_difference(const std::optional<Update>& update, const Tensor& destination,
                            const Tensor& source, int64_t count) {
  if (!update || is_empty(destination) || is_empty(source)) return objections::kArguments;
  if (source.device() != destination.device()) return objections::kNotPlain;
  const bool is_float = kFloats.holds(source.scalar_type());
  const bool has_dtype =
      update->reduce == Reduce::last || (is_extreme(update->reduce) && is_float) ||
      (sums_as_stock_does(source) && (is_float || update->reduce != Reduce::mean));
  if (!has_dtype || source.dtype() != destination.dtype()) return objections::kDtype;
  const at::Scalar& alpha = update->alpha;
  const bool is_usual =
      alpha.isIntegral(/*includeBool=*/false) || (is_float && alpha.isFloatingPoint());
  if (!is_usual || !(std::abs(alpha.toDouble()) <= INT32_MAX)) return objections::kArguments;
  return update->is_direct(destination) || repays_a_table(destination.numel(), count)
             ? nullptr
             : objections::kSlower;
}

Objection in_place_difference(const Tensor& destination, c10::ArrayRef<Tensor> others) {
  if (!destination.is_non_overlapping_and_dense()) return objections::kStrides;
  const auto overlaps = [&](const Tensor& other) { return may_overlap(destination, other); };
  return std::ranges::any_of(others, overlaps) ? objections::kArguments : nullptr;
}

enum class Indexes : uint8_t { slices, elements };

// The arguments that index_add and the three like it begin with. `Call` adds the rest, and says
// what update they ask for.
template <class Call, Indexes kIndexes>
struct AlongAxis {
  const Tensor& input;
  int64_t dim;
  const Tensor& index;
  const Tensor& source;

  std::string description() const {
    return c10::str(call().name(), "(", dim, ", ", describe_indices(index), call().details(), ")");
  }

  bool is_tiny() const {
    return has_fewer_elements(kIndexes == Indexes::slices ? source : index, 1 << 15);
  }

  // Stock either adds single elements, which we hardly better, or sorts rows as we do, or calls a
  // whole operator for each row.
  Objection slowness(bool) const {
    if (difference(false) != nullptr) return nullptr;
    const int64_t count = (kIndexes == Indexes::slices ? source : index).numel();
    const int64_t slice = shared_slice(), per_bin = lookups() / input.size(dim);
    const Update update = *call().update();
    bool pays = false;
    if (kIndexes == Indexes::slices && input.dim() > 1 && !call().becomes_scatter_add()) {
      pays = count <= 64 * lookups() || per_bin >= 2;
    } else if (slice == 1 && input.dim() > 1 && update.is_direct(input)) {
      pays = count > lookups() && axis() < input.dim() - 1 && count >= 1 << 20 && per_bin >= 32;
    } else if (slice == 1) {
      const bool is_quick = is_extreme(update.reduce) ||
                            (kIndexes == Indexes::elements && update.is_direct(input)) ||
                            !update.alpha.equal(1);
      pays = !is_quick && count >= 1 << 18 && per_bin >= 8;
    } else if (update.is_direct(input)) {
      pays = per_bin >= (slice < 16 ? 4 : 2);
    } else {
      pays = per_bin >= 4 && count >= (slice < 16 ? 1 << 15 : 1 << 19);
    }
    return pays ? nullptr : objections::kSlower;
  }

  int64_t lookups() const { return index.size(kIndexes == Indexes::slices ? 0 : dim); }

  // The neighbouring elements that share an index.
  int64_t shared_slice() const {
    int64_t slice = 1;
    for (int64_t inner = input.dim() - 1; inner > axis(); --inner) {
      if (kIndexes == Indexes::elements && index.size(inner) > 1 && index.stride(inner) != 0) break;
      slice *= source.size(inner);
    }
    return slice;
  }

  static bool becomes_scatter_add() { return false; }

  Objection difference(bool) const {
    if (index.device() != input.device()) return objections::kNotPlain;
    if (!is_stock_index(index)) return objections::kDtype;
    if (!has_axis(input, dim) || source.dim() != input.dim() || is_empty(index) ||
        index.dim() != (kIndexes == Indexes::slices ? 1 : input.dim())) {
      return objections::kArguments;
    }
    return update_difference(call().update(), input, source,
                             (kIndexes == Indexes::slices ? source : index).numel());
  }

  // On the CPU, stock's path for expanded indices takes only int64.
  Objection refusal() const {
    const bool may_fail = kIndexes == Indexes::elements && index.is_cpu() &&
                          index.scalar_type() == at::kInt && !index.is_contiguous();
    return may_fail ? objections::kDtype : nullptr;
  }

  // Whether the indices are one vector along axis 0, and the source has a slice for each.
  bool has_index_of_rows() const {
    if (axis() != 0) return false;
    return kIndexes == Indexes::slices ||
           (index.sizes() == source.sizes() && index.sizes().slice(1) == input.sizes().slice(1) &&
            without_repeats(index, {1, index.dim()}).numel() == index.size(0));
  }

  CheckedUpdate checked() const {
    if constexpr (kIndexes == Indexes::slices) {
      return {*call().update(), {"index_add", index, {.axis = axis()}}, input, source};
    } else {
      const Indexing indexing(
          "scatter", index,
          {.axis = axis(), .batch_dims = axis(), .inner_dims = input.dim() - 1 - axis()});
      return {*call().update(), indexing, reached(input),
              reached(source).narrow(dim, 0, index.size(dim))};
    }
  }

  // Indices of elements may be smaller than the other two tensors.
  Tensor reached(Tensor tensor) const {
    for (int64_t other = 0; kIndexes == Indexes::elements && other < index.dim(); ++other) {
      if (other != axis() && index.size(other) != tensor.size(other))
        tensor = tensor.narrow(other, 0, index.size(other));
    }
    return tensor;
  }

  int64_t axis() const { return c10::maybe_wrap_dim(dim, input.dim()); }
  const Call& call() const { return static_cast<const Call&>(*this); }
};

struct IndexAddCall : AlongAxis<IndexAddCall, Indexes::slices> {
  const at::Scalar& alpha;

  static const char* name() { return "index_add"; }
  std::string details() const { return alpha.equal(1) ? "" : c10::str(", alpha=", alpha); }
  std::optional<Update> update() const { return Update{.reduce = Reduce::sum, .alpha = alpha}; }
  bool becomes_scatter_add() const {
    return (axis() == 0 || axis() == input.dim() - 1) && alpha.equal(1) &&
           index.scalar_type() == at::kLong;
  }
};

struct ScatterAddCall : AlongAxis<ScatterAddCall, Indexes::elements> {
  static const char* name() { return "scatter_add"; }
  static const char* details() { return ""; }
  static std::optional<Update> update() { return Update{Reduce::sum}; }
};

template <Indexes kIndexes>
struct ReduceCall : AlongAxis<ReduceCall<kIndexes>, kIndexes> {
  std::string_view reduce;
  bool include_self;

  static const char* name() {
    return kIndexes == Indexes::slices ? "index_reduce" : "scatter_reduce";
  }
  std::string details() const {
    return c10::str(", ", reduce, include_self ? "" : ", without self");
  }

  std::optional<Update> update() const {
    const std::optional<Reduce> known = find_reduce(reduce);
    // index_reduce refuses the other names.
    if (!known || (kIndexes == Indexes::slices && reduce != "mean" && !reduce.starts_with('a')))
      return {};
    return Update{*known, include_self};
  }

  // Stock's derivative refuses "max" and "min", may refuse int32 indices, and follows the
  // strides of the other tensors.
  void improve_derivative(const Tensor& result) const {
    if (this->difference(true) == nullptr && this->has_index_of_rows() && reduce != "max" &&
        reduce != "min" && this->index.scalar_type() == at::kLong && this->input.is_contiguous() &&
        this->source.is_contiguous()) {
      replace_formula(result, gradients_of_reduction);
    }
  }
};

template <class Call>
struct InPlace : Call {
  std::string description() const {
    return Call::description().insert(std::string_view(Call::name()).size(), "_");
  }

  Objection difference(bool differentiates) const {
    if (const Objection objection = Call::difference(differentiates)) return objection;
    return in_place_difference(this->input, {this->index, this->source});
  }

  CheckedUpdate check() const { return this->checked(); }
  void write(const CheckedUpdate& update) const { update.apply(this->reached(this->input)); }
};

template <class Call>
struct OnACopy : Call {
  Tensor run() const {
    const CheckedUpdate update = this->checked();
    const Tensor& given = this->input;
    Tensor copy = allocate(given, given.sym_sizes(), given.scalar_type()).copy_(given);
    update.apply(this->reached(copy));
    return copy;
  }
};

// Both forms of index_put come to this.
struct IndexPutCall {
  const Tensor& input;
  const IndexList& indices;
  const Tensor& values;
  bool accumulate, unsafe;

  std::string description() const {
    return c10::str("index_put_(", Subscript(input, indices).description(),
                    accumulate ? ", accumulate)" : ")");
  }

  bool is_tiny() const { return Subscript(input, indices).names_fewer(1 << 14); }

  // Stock takes one element at a time, and adds with atomics.
  Objection slowness(bool) const {
    const Subscript subscript(input, indices);
    if (subscript.difference() != nullptr) return nullptr;
    const bool is_crowded = subscript.named() >= 2 * static_cast<double>(input.numel());
    const bool pays =
        subscript.slice() >= 16 ||
        (accumulate && is_crowded && (subscript.slice() > 1 || subscript.tensors().size() == 1));
    return pays ? nullptr : objections::kSlower;
  }

  Objection difference(bool) const {
    const Subscript subscript(input, indices);
    if (const Objection objection = subscript.difference()) return objection;
    // We would have to copy out what is broadcast.
    if (!accumulate &&
        subscript.named() > static_cast<double>(without_repeats(values, {0, values.dim()}).numel()))
      return objections::kStrides;
    if (const Objection objection = update_difference(update(), subscript.table(), values,
                                                      static_cast<int64_t>(subscript.named()))) {
      return objection;
    }
    c10::SmallVector<Tensor, 3> others(subscript.tensors().begin(), subscript.tensors().end());
    others.push_back(values);
    return in_place_difference(input, others);
  }

  Update update() const { return {accumulate ? Reduce::sum : Reduce::last}; }

  CheckedUpdate check() const {
    const Subscript subscript(input, indices);
    const Indexing indexing = subscript.indexing();
    const Tensor table = subscript.table();
    return {update(), indexing, table,
            values.expand_symint(indexing.result_shape(table.sym_sizes()))};
  }

  void write(const CheckedUpdate& update) const { update.apply(Subscript(input, indices).table()); }
};

}  // namespace

StandInRecords update_stand_ins() {
  namespace stock = at::_ops;
  using IndexReduceCall = ReduceCall<Indexes::slices>;
  using ScatterReduceCall = ReduceCall<Indexes::elements>;
  constexpr Takes kBoth = Takes::kernel_and_backward_pass;
  return {
      dispatcher_stand_in<stock::index_add, OnACopy<IndexAddCall>, kBoth>(),
      dispatcher_stand_in<stock::index_add_, InPlace<IndexAddCall>, kBoth>(),
      dispatcher_stand_in<stock::index_reduce, OnACopy<IndexReduceCall>, kBoth>(),
      dispatcher_stand_in<stock::index_reduce_, InPlace<IndexReduceCall>, kBoth>(),
      dispatcher_stand_in<stock::scatter_add, OnACopy<ScatterAddCall>, kBoth>(),
      dispatcher_stand_in<stock::scatter_add_, InPlace<ScatterAddCall>, kBoth>(),
      dispatcher_stand_in<stock::scatter_reduce_two, OnACopy<ScatterReduceCall>, kBoth>(),
      dispatcher_stand_in<stock::scatter_reduce__two, InPlace<ScatterReduceCall>, kBoth>(),
      dispatcher_stand_in<stock::_index_put_impl_, IndexPutCall>(),
      backward_pass_stand_in<stock::index_put>(),
      backward_pass_stand_in<stock::index_put_>(),
  };
}

}  // namespace torch_ops

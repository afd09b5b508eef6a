// index_add, index_reduce, scatter_add and scatter_reduce, which are all one Update.
#include <ATen/ops/index_add.h>
#include <ATen/ops/index_reduce.h>
#include <ATen/ops/scatter_add.h>
#include <ATen/ops/scatter_reduce.h>

#include "accelerate/index/reduction_gradients.h"
#include "accelerate/index/update_rules.h"
#include "ops/layout.h"

namespace torch_ops {
namespace {

enum class Indexes : uint8_t { slices, elements };

// The arguments that index_add and the three like it begin with. `Call` adds the rest, and says
// what update they ask for.
template <class Call, Indexes kIndexes>
struct AlongAxis {  // NOLINT(bugprone-crtp-constructor-accessibility): it must be an aggregate
  const Tensor& input;
  int64_t dim;
  const Tensor& index;
  const Tensor& source;

  std::string description() const {
    return c10::str(call().name(), "(", dim, ", ", describe_indices(index), call().details(), ")");
  }

  bool is_tiny() const { return has_fewer_elements(counted(), 1 << 15); }

  Objection slowness(bool) const {
    if (difference(false) != nullptr) return nullptr;
    const Update update = call().update();
    if (!pays(update)) return objections::kSlower;
    return scratch_objection(update, input, source, counted().numel(), shared_slice());
  }

  // Stock's atomics beat our sort. In deterministic mode it sorts too, but is quick for wide rows.
  Objection gpu_slowness(bool) const {
    if (difference(false) != nullptr) return nullptr;
    if (kIndexes == Indexes::slices && shared_slice() > 64) return objections::kSlower;
    const Update update = call().update();
    const bool sorts =
        is_deterministic_on_gpu(input) && update.reduce == Reduce::sum && update.alpha.equal(1);
    return sorts ? gpu_sum_slowness(counted().numel()) : objections::kSlower;
  }

  bool pays(const Update& update) const {
    const int64_t count = counted().numel(), slice = shared_slice();
    const int64_t per_bin = lookups() / input.size(dim);
    const bool is_direct = update.is_direct(input);
    // Here stock calls a whole operator for each index.
    if (kIndexes == Indexes::slices && input.dim() > 1 && !call().becomes_scatter_add())
      return count <= 64 * lookups() || (per_bin >= 2 && slice * lookups() >= 16);
    // Very wide rows go at the speed of memory on both sides.
    if (slice > 256 && per_bin < 16 && !is_extreme(update.reduce)) return false;
    // It sorts wide rows as we do, so our set-up and any second table have to be repaid.
    if (slice > 1 && is_direct) return per_bin >= (slice < 16 ? 4 : 2);
    if (slice > 1) return per_bin >= 4 && count >= (slice < 16 ? 1 << 15 : 1 << 19);
    // With single elements it is quick. We gain only by using more threads, or fewer passes.
    if (input.dim() > 1 && is_direct)
      return count > lookups() && c10::multiply_integers(input.sizes().slice(axis() + 1)) >= 8 &&
             count >= 1 << 20 && per_bin >= 32;
    return !is_extreme(update.reduce) && update.alpha.equal(1) && count >= 1 << 18 && per_bin >= 8;
  }

  // It has an element for each that is updated.
  const Tensor& counted() const { return kIndexes == Indexes::slices ? source : index; }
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

  // `Call` may replace these.
  static bool is_known() { return true; }
  static bool becomes_scatter_add() { return false; }

  Objection difference(bool) const {
    if (index.device() != input.device()) return objections::kNotPlain;
    if (!is_stock_index(index)) return objections::kDtype;
    if (!call().is_known() || !has_axis(input, dim) || source.dim() != input.dim() ||
        is_empty(index) || index.dim() != (kIndexes == Indexes::slices ? 1 : input.dim()) ||
        !fits_within(source) || !fits_within(input)) {
      return objections::kArguments;
    }
    return update_difference(call().update(), input, reached(source), counted().numel());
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

  Update::Write prepare(const Tensor& destination) const {
    if constexpr (kIndexes == Indexes::slices) {
      return check_and_prepare(call().update(), destination, {"index_add", index, {.axis = axis()}},
                               source);
    } else {
      const Indexing indexing(
          "scatter", index,
          {.axis = axis(), .batch_dims = axis(), .inner_dims = input.dim() - 1 - axis()});
      return check_and_prepare(call().update(), reached(destination), indexing,
                               reached(source).narrow(dim, 0, index.size(dim)));
    }
  }

  // Off the axis, indices of elements may be smaller than the other two tensors.
  bool fits_within(const Tensor& tensor) const {
    for (int64_t other = 0; kIndexes == Indexes::elements && other < index.dim(); ++other) {
      if (other != axis() && index.size(other) > tensor.size(other)) return false;
    }
    return true;
  }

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
  Update update() const { return Update{.reduce = Reduce::sum, .alpha = alpha}; }
  bool becomes_scatter_add() const {
    return (axis() == 0 || axis() == input.dim() - 1) && alpha.equal(1) &&
           index.scalar_type() == at::kLong;
  }
};

struct ScatterAddCall : AlongAxis<ScatterAddCall, Indexes::elements> {
  static const char* name() { return "scatter_add"; }
  static const char* details() { return ""; }
  static Update update() { return Update{Reduce::sum}; }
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

  // index_reduce refuses the other names.
  bool is_known() const {
    return find_reduce(reduce) &&
           (kIndexes == Indexes::elements || reduce == "mean" || reduce.starts_with('a'));
  }

  Update update() const { return {find_reduce(reduce).value_or(Reduce::sum), include_self}; }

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
    return in_place_difference(this->reached(this->input), {this->index, this->source});
  }

  Update::Write check() const { return this->prepare(this->input); }
};

template <class Call>
struct OnACopy : Call {
  Tensor run() const {
    const Tensor& given = this->input;
    Tensor copy = allocate(given, given.sym_sizes(), given.scalar_type()).copy_(given);
    this->prepare(copy)();
    return copy;
  }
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
  };
}

}  // namespace torch_ops

// All that is declared about an operator. The dispatcher, autograd and the adapters are set up from
// these records, and Python reads them for its vmap, DTensor and Inductor rules and for the tests.
#pragma once

#include <span>
#include <variant>
#include <vector>

#include "dispatch/arguments.h"

namespace torch_ops {

using Implementation = Results (*)(Arguments&);

// Those that the data may have.
struct Dtypes {
  bool (*holds)(at::ScalarType);
  const char* rule;  // as an error states it
  // What a primitive computes the data as, if that is not its own dtype. Its result is cast back.
  at::ScalarType (*computed_as)(at::ScalarType) = nullptr;

  void check(std::string_view op, const Tensor& tensor) const {
    TORCH_CHECK_TYPE(holds(tensor.scalar_type()), op, ": ", rule, ", but is ",
                     name_of(tensor.scalar_type()));
  }
};

// Which parts of a call are independent of each other, and so can be mapped over or sharded.
enum class Split : uint8_t {
  planes,   // the batch and the channels
  images,   // the batch
  gather,   // the batch, the outer axes and the lookups
  scatter,  // the same, but lookups add into one result
  bins,     // the batch and the outer axes, since lookups that share a bin affect each other
  groups,   // the same, but the result is shaped as the data
  lookups,  // the data are indices
  lists,    // the data are lists of indices or of bag offsets, along the last axis
  edges,    // the batch, the other axes of the nodes' rows, and in a sum the edges
};

// It only calls other operators, and so inherits their derivatives and their rules. Any other
// operator is a *primitive*: its one function checks, allocates and launches for CPU, CUDA and
// Meta, so that they cannot disagree on what they accept or on what they return.
struct Composite {};

// Its data are integers.
struct NotDifferentiable {};

// What an operator that is called on behalf of another has to be told, beyond that one's arguments.
using Description = c10::SmallVector<Named, 7>;
using Describe = Description (*)(Arguments&);

// The operator that gives one argument its gradient. It takes the result's gradient as its first
// tensor whose name the differentiated operator lacks. Its other arguments are that operator's, by
// name, and whatever `describe` adds: facts about the call that a gradient does not show. One that
// is named `result` gets the result.
struct Adjoint {
  std::string_view argument;
  const char* op;
  Describe describe = nullptr;
  // If the operator is not linear in the argument: what its tangent adds to the result's.
  Tensor (*tangent)(Arguments&, const Tensor& tangent) = nullptr;
};

// It has an adjoint for each differentiable argument. It is linear in each that has no
// `tangent` while the others are fixed, so there forward mode applies the operator itself.
struct Differentiable {
  std::vector<Adjoint> adjoints;
};

// The usual case.
inline Differentiable linear_in(std::string_view argument, const char* adjoint,
                                Describe describe = nullptr) {
  return {{{argument, adjoint, describe}}};
}

// It picks elements of its data. When a derivative is wanted, `recording` stands in for it. That
// takes this operator's arguments, and whatever `describe_choices` makes of the call.
struct Selection {
  const char* recording;
  Describe describe_choices = nullptr;
};

// It returns a selection's result and the choices made. The result is that of the linear operator
// `select`, given those choices as its one constant tensor. Its other arguments are this
// operator's, unless `describe_select` gives them. `adjoint_flag` is a fact about the choices: an
// argument of select's adjoint, which is set to true.
struct Recording {
  const char* select;
  Describe describe_select = nullptr;
  const char* adjoint_flag = nullptr;
};

using Derivative = std::variant<std::monostate, Composite, NotDifferentiable, Differentiable,
                                Selection, Recording>;

// What a quantized tensor's codes go through.
enum class Quantized : uint8_t {
  nothing,
  moving,     // they are only picked or moved
  gathering,  // the same, but a bad index gives the zero point
  averaging,
};

struct Record {
  std::string schema;
  Implementation run;
  Dtypes dtypes;
  Split split;
  Derivative derivative;

  // A primitive's tensors that get no gradient. Nearly all hold integers.
  std::vector<std::string_view> constant_tensors;
  // The argument that gives the result's layout: a tensor or a flag. Without one, it is contiguous.
  const char* layout_of = nullptr;
  // If its gradient is sparse: the same operator with a dense one.
  const char* dense_twin = nullptr;

  Quantized quantized = Quantized::nothing;
  bool takes_mkldnn = false;
  bool takes_lazy_views = false;  // conjugated or negated ones, which PyTorch would copy whole
  bool waits_for_device = false;
  const char* known_as = nullptr;  // in errors, if users reach it through another operator

  std::string name() const { return schema.substr(0, schema.find('(')); }
  std::string name_in_errors() const { return known_as != nullptr ? known_as : name(); }
  bool is_composite() const { return std::holds_alternative<Composite>(derivative); }
};

using Records = std::vector<Record>;

const Record& find_record(std::span<const Record> records, std::string_view name);

// The argument of `adjoint` that takes the gradient of the result of `op`.
std::string gradient_name(const Record& op, const Record& adjoint);

// Throws if a differentiable argument would get no gradient, or if the schemas that a derivative
// joins do not fit each other.
void check_records(std::span<const Record> records);

// As a JSON list.
std::string describe_records(std::span<const Record> records);

}  // namespace torch_ops

#include "dispatch/record.h"

#include <torch/csrc/jit/frontend/function_schema_parser.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

namespace torch_ops {
namespace {

using Parameters = std::vector<c10::Argument>;

Parameters parameters_of(const Record& record) {
  return torch::jit::parseSchema(record.schema).arguments();
}

Parameters beyond_the_data(const Record& record) {
  const Parameters all = parameters_of(record);
  return {all.begin() + 1, all.end()};
}

const c10::Argument* find_parameter(const Parameters& parameters, std::string_view name) {
  const auto match = std::ranges::find(parameters, name, &c10::Argument::name);
  return match == parameters.end() ? nullptr : &*match;
}

bool holds_tensors(const c10::Type& type) {
  return type.kind() == c10::TypeKind::TensorType ||
         std::ranges::any_of(type.containedTypes(),
                             [](const auto& inner) { return holds_tensors(*inner); });
}

bool is_constant(const Record& record, std::string_view name) {
  return std::ranges::find(record.constant_tensors, name) != record.constant_tensors.end();
}

std::span<const Adjoint> adjoints_of(const Record& record) {
  const auto* differentiable = std::get_if<Differentiable>(&record.derivative);
  return differentiable != nullptr ? differentiable->adjoints : std::span<const Adjoint>();
}

// The operator whose adjoints are the record's own: a selection has those of what it selects with.
const Record& differentiated_as(const Record& record, std::span<const Record> records) {
  const auto* selection = std::get_if<Selection>(&record.derivative);
  const Record& recorder =
      selection != nullptr ? find_record(records, selection->recording) : record;
  const auto* recording = std::get_if<Recording>(&recorder.derivative);
  return find_record(records, recording != nullptr ? recording->select : record.name());
}

void check_gradients(const Record& record, std::span<const Record> records) {
  TORCH_CHECK(!std::holds_alternative<std::monostate>(record.derivative), record.name(),
              " has no derivative");
  if (record.is_composite()) return;
  const bool takes_floats =
      std::ranges::any_of(std::array{at::kHalf, at::kBFloat16, at::kFloat, at::kDouble,
                                     at::kComplexFloat, at::kComplexDouble},
                          record.dtypes.holds);
  TORCH_CHECK(!(takes_floats && std::holds_alternative<NotDifferentiable>(record.derivative)),
              record.name(), " takes floats as its data, which would get no gradient");

  const Parameters parameters = parameters_of(record);
  const auto adjoints = adjoints_of(differentiated_as(record, records));
  // Data that are not differentiated here are integers, or else what a selection picks from.
  const size_t first = std::holds_alternative<Differentiable>(record.derivative) ? 0 : 1;
  for (const c10::Argument& argument : std::span(parameters).subspan(first)) {
    const std::string_view name = argument.name();
    TORCH_CHECK(!holds_tensors(*argument.type()) || is_constant(record, name) ||
                    std::ranges::count(adjoints, name, &Adjoint::argument) == 1,
                record.name(), "'s argument ", name,
                " would get no gradient. Give it an adjoint, or list it in constant_tensors");
  }
  for (const std::string_view name : record.constant_tensors) {
    const c10::Argument* constant = find_parameter(parameters, name);
    TORCH_CHECK(constant != nullptr && holds_tensors(*constant->type()), record.name(),
                " lists a constant tensor that its schema lacks");
  }
}

// Arguments are handed on by name, so a missing one would silently take its default.
void check_handed_on(const Record& from, const Parameters& handed, const Record& to,
                     bool may_drop = false) {
  const Parameters taken = parameters_of(to);
  for (const c10::Argument& argument : handed) {
    const c10::Argument* match = find_parameter(taken, argument.name());
    TORCH_CHECK(match != nullptr ? *match->real_type() == *argument.real_type() : may_drop,
                to.name(), " must take ", from.name(), "'s argument ", argument.name(),
                ", with its type");
  }
}

void check_handed_on(const Record& from, const Record& to) {
  check_handed_on(from, beyond_the_data(from), to);
}

void check_adjoint(const Record& record, const Adjoint& adjoint, const Record& op) {
  Parameters others = parameters_of(record);
  const c10::Argument* own = find_parameter(others, adjoint.argument);
  TORCH_CHECK(own != nullptr && own->type()->isSubtypeOf(*c10::OptionalType::ofTensor()),
              record.name(), " has an adjoint for ", adjoint.argument,
              ", which is none of its tensors");
  others.erase(others.begin() + (own - others.data()));
  TORCH_CHECK(op.is_composite() || std::holds_alternative<Differentiable>(op.derivative),
              record.name(), "'s derivative names ", op.name(), ", whose own is of the wrong kind");
  // What an adjoint had to be told about a call is of no use on the way back.
  const bool was_told = std::ranges::any_of(adjoints_of(op), [&](const Adjoint& back) {
    return back.op == record.name() && back.describe != nullptr;
  });
  check_handed_on(record, others, op, /*may_drop=*/was_told);
  gradient_name(record, op);
}

// A call's stack is passed on as it is.
void check_same_arguments(const Record& record, const Record& substitute) {
  TORCH_CHECK(beyond_the_data(record) == beyond_the_data(substitute), substitute.name(),
              " must take exactly the arguments of ", record.name());
}

template <class Kind>
const Record& partner(std::span<const Record> records, const Record& record, const char* name) {
  const Record& found = find_record(records, name);
  TORCH_CHECK(std::holds_alternative<Kind>(found.derivative), record.name(), "'s derivative names ",
              name, ", whose own is of the wrong kind");
  return found;
}

}  // namespace

const Record& find_record(std::span<const Record> records, std::string_view name) {
  const auto found = std::ranges::find(records, name, &Record::name);
  TORCH_CHECK(found != records.end(), "there is no operator ", name);
  return *found;
}

std::string gradient_name(const Record& op, const Record& adjoint) {
  const Parameters given = parameters_of(op);
  for (const c10::Argument& argument : parameters_of(adjoint)) {
    if (holds_tensors(*argument.type()) && find_parameter(given, argument.name()) == nullptr)
      return argument.name();
  }
  TORCH_CHECK(false, adjoint.name(), " has no argument left for the gradient of ", op.name());
}

void check_records(std::span<const Record> records) {
  for (const Record& record : records) {
    check_gradients(record, records);
    if (record.dense_twin != nullptr)
      check_same_arguments(record, find_record(records, record.dense_twin));
    for (const Adjoint& adjoint : adjoints_of(record))
      check_adjoint(record, adjoint, find_record(records, adjoint.op));
    if (const auto* selection = std::get_if<Selection>(&record.derivative)) {
      const Record& recording = partner<Recording>(records, record, selection->recording);
      check_handed_on(record, recording);
      const auto& recorded = std::get<Recording>(recording.derivative);
      const Record& select = partner<Differentiable>(records, recording, recorded.select);
      if (recorded.describe_select == nullptr) check_handed_on(record, select);
    }
  }
}

std::string describe_records(std::span<const Record> records) {
  constexpr const char* kSplits[] = {"planes", "images",  "gather", "scatter", "bins",
                                     "groups", "lookups", "lists",  "edges"};
  const auto text = [](const char* name) { return std::quoted(name != nullptr ? name : ""); };
  std::ostringstream json;
  json << std::boolalpha;
  for (const Record& record : records) {
    json << (&record == records.data() ? "[" : ",") << R"({"name":)" << std::quoted(record.name());
    json << R"(,"split":)" << text(kSplits[static_cast<int>(record.split)]);
    json << R"(,"layout_of":)" << text(record.layout_of);
    json << R"(,"adjoints":{)";
    for (const char* separator = ""; const Adjoint& adjoint : adjoints_of(record))
      json << std::exchange(separator, ",") << std::quoted(adjoint.argument) << ':'
           << text(adjoint.op);
    json << '}';
    json << R"(,"dense_twin":)" << text(record.dense_twin);
    json << R"(,"is_composite":)" << record.is_composite();
    json << R"(,"takes_quantized":)" << (record.quantized != Quantized::nothing);
    json << R"(,"takes_mkldnn":)" << record.takes_mkldnn;
    json << R"(,"dtypes":[)";
    const char* separator = "";
    for (int number = 0; number < static_cast<int>(at::ScalarType::Undefined); ++number) {
      const auto dtype = static_cast<at::ScalarType>(number);
      if (record.dtypes.holds(dtype))
        json << std::exchange(separator, ",") << std::quoted(name_of(dtype));
    }
    json << "]}";
  }
  return json.str() + "]";
}

}  // namespace torch_ops

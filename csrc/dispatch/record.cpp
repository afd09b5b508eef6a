#include "dispatch/record.h"

#include <torch/csrc/jit/frontend/function_schema_parser.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

namespace torch_ops {
namespace {

std::vector<c10::Argument> beyond_the_data(const Record& record) {
  const c10::FunctionSchema schema = torch::jit::parseSchema(record.schema);
  return {schema.arguments().begin() + 1, schema.arguments().end()};
}

bool holds_tensors(const c10::Type& type) {
  return type.kind() == c10::TypeKind::TensorType ||
         std::ranges::any_of(type.containedTypes(),
                             [](const auto& inner) { return holds_tensors(*inner); });
}

bool is_constant(const Record& record, std::string_view name) {
  return std::ranges::find(record.constant_tensors, name) != record.constant_tensors.end();
}

void check_gradients(const Record& record) {
  TORCH_CHECK(!std::holds_alternative<std::monostate>(record.derivative), record.name(),
              " has no derivative");
  if (record.is_composite()) return;
  const bool takes_floats =
      std::ranges::any_of(std::array{at::kHalf, at::kBFloat16, at::kFloat, at::kDouble,
                                     at::kComplexFloat, at::kComplexDouble},
                          record.dtypes.holds);
  TORCH_CHECK(!(takes_floats && std::holds_alternative<NotDifferentiable>(record.derivative)),
              record.name(), " takes floats as its data, which would get no gradient");
  size_t tensors = 0;
  for (const c10::Argument& argument : beyond_the_data(record)) {
    if (!holds_tensors(*argument.type())) continue;
    TORCH_CHECK(is_constant(record, argument.name()), record.name(), "'s argument ",
                argument.name(),
                " would get no gradient. If it needs none, list it in constant_tensors");
    ++tensors;
  }
  TORCH_CHECK(tensors == record.constant_tensors.size(), record.name(),
              " lists a constant tensor that its schema lacks");
}

// Arguments are handed on by name, so a missing one would silently take its default.
void check_handed_on(const Record& from, const Record& to) {
  const std::vector<c10::Argument> taken = beyond_the_data(to);
  for (const c10::Argument& argument : beyond_the_data(from)) {
    const auto match = std::ranges::find(taken, argument.name(), &c10::Argument::name);
    TORCH_CHECK(match != taken.end() && *match->real_type() == *argument.real_type(), to.name(),
                " must take ", from.name(), "'s argument ", argument.name(), ", with its type");
  }
}

// A call's stack is passed on as it is.
void check_stands_in(const Record& record, const Record& substitute) {
  TORCH_CHECK(beyond_the_data(record) == beyond_the_data(substitute), substitute.name(),
              " must take exactly the arguments of ", record.name());
}

template <class Kind>
const Record& partner(std::span<const Record> records, const Record& record, const char* name) {
  const Record& found = find_record(records, name);
  TORCH_CHECK(std::holds_alternative<Kind>(found.derivative) ||
                  (std::is_same_v<Kind, AdjointOf> && found.is_composite()),
              record.name(), "'s derivative names ", name, ", whose own is of the wrong kind");
  return found;
}

}  // namespace

const Record& find_record(std::span<const Record> records, std::string_view name) {
  const auto found = std::ranges::find(records, name, &Record::name);
  TORCH_CHECK(found != records.end(), "there is no operator ", name);
  return *found;
}

void check_records(std::span<const Record> records) {
  for (const Record& record : records) {
    check_gradients(record);
    if (record.dense_twin != nullptr)
      check_stands_in(record, find_record(records, record.dense_twin));
    if (const auto* linear = std::get_if<Linear>(&record.derivative)) {
      check_handed_on(record, partner<AdjointOf>(records, record, linear->adjoint));
    } else if (const auto* adjoint = std::get_if<AdjointOf>(&record.derivative)) {
      check_handed_on(partner<Linear>(records, record, adjoint->map), record);
    } else if (const auto* smooth = std::get_if<Smooth>(&record.derivative)) {
      check_handed_on(record, partner<Composite>(records, record, smooth->adjoint));
    } else if (const auto* selection = std::get_if<Selection>(&record.derivative)) {
      const Record& recording = partner<Recording>(records, record, selection->recording);
      check_handed_on(record, recording);
      const auto& recorded = std::get<Recording>(recording.derivative);
      const Record& select = partner<Linear>(records, recording, recorded.select);
      if (recorded.describe_select == nullptr) check_handed_on(record, select);
    }
  }
}

std::string describe_records(std::span<const Record> records) {
  constexpr const char* kSplits[] = {"planes", "images",  "gather", "scatter",
                                     "bins",   "lookups", "offsets"};
  const auto text = [](const char* name) { return std::quoted(name != nullptr ? name : ""); };
  std::ostringstream json;
  json << std::boolalpha;
  for (const Record& record : records) {
    const auto* linear = std::get_if<Linear>(&record.derivative);
    json << (&record == records.data() ? "[" : ",") << R"({"name":)" << std::quoted(record.name());
    json << R"(,"split":)" << text(kSplits[static_cast<int>(record.split)]);
    json << R"(,"layout_of":)" << text(record.layout_of);
    json << R"(,"adjoint":)" << text(linear != nullptr ? linear->adjoint : nullptr);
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

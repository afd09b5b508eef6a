// Mistakes that the author of an operator could make. Each must be refused, with its cause.
#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros.h>

#include "dispatch/define.h"
#include "ops/dtypes.h"
#include "tests/support/check.h"

using namespace torch_ops;

namespace {

Record record(std::string schema, Derivative derivative,
              std::vector<std::string_view> constants = {}) {
  return {.schema = std::move(schema),
          .dtypes = kFloats,
          .derivative = derivative,
          .constant_tensors = std::move(constants)};
}

bool is_refused(std::string_view cause, const Records& records) {
  return tests::throws(cause, [&] { check_records(records); });
}

void registration() {
  const auto pair = [](const std::string& map, const std::string& adjoint,
                       const std::vector<std::string_view>& constants = {}) {
    return Records{
        record("map(Tensor x, " + map + ") -> Tensor", linear_in("x", "adjoint"), constants),
        record("adjoint(Tensor grad, " + adjoint + ") -> Tensor", linear_in("grad", "map"),
               constants)};
  };
  tests::run("a sound pair", [&] {
    Records sound = pair("Tensor at, int n", "int n, Tensor at, bool more", {"at"});
    CHECK_THAT(is_refused("map must take adjoint's argument more", sound));
    sound[0].derivative = linear_in("x", "adjoint", [](Arguments&) { return Description(); });
    check_records(sound);
  });
  tests::run("an argument without a gradient", [&] {
    for (const char* weight : {"Tensor weight", "Tensor? weight", "Tensor[] weight"}) {
      CHECK_THAT(is_refused("map's argument weight would get no gradient", pair(weight, weight)));
    }
    CHECK_THAT(is_refused("takes floats as its data",
                          {record("f(Tensor x) -> Tensor", NotDifferentiable{})}));
    CHECK_THAT(is_refused("f has no derivative", {record("f(Tensor x) -> Tensor", {})}));
    CHECK_THAT(is_refused("lists a constant tensor", pair("int n", "int n", {"n"})));
  });
  tests::run("schemas that do not fit", [&] {
    CHECK_THAT(is_refused("adjoint must take map's argument n", pair("int n", "int count=0")));
    CHECK_THAT(is_refused("adjoint must take map's argument n", pair("int n", "float n")));
    CHECK_THAT(is_refused("there is no operator adjoint", {pair("int n", "int n")[0]}));
    CHECK_THAT(is_refused("g must take f's argument a",
                          {record("f(Tensor x, int a, int b) -> Tensor", Selection{"g"}),
                           record("g(Tensor x, int b) -> (Tensor, Tensor)", Recording{"f"})}));
    CHECK_THAT(is_refused("has no argument left for the gradient",
                          {record("f(Tensor x) -> Tensor", linear_in("x", "f"))}));
    CHECK_THAT(is_refused(
        "which is none of its tensors",
        {record("f(Tensor x, int n) -> Tensor", Differentiable{{{"n", "f"}, {"x", "f"}}})}));
    CHECK_THAT(is_refused("wrong kind", {record("f(Tensor x) -> Tensor", Selection{"f"})}));
  });
}

// Defines `name(Tensor x, int size=2)` and calls it.
void define_and_call(const char* name, Implementation run, c10::ArrayRef<Named> given = {}) {
  torch::Library library(torch::Library::FRAGMENT, "torch_ops", std::nullopt, __FILE__, __LINE__);
  Record composite = record(c10::str(name, "(Tensor x, int size=2) -> Tensor"), Composite{});
  composite.run = run;
  define(library, composite);
  call(find_operator(name), at::zeros({1}), given);
}

void calls() {
  constexpr auto reads_size = [](Arguments& arguments) -> Results {
    return {arguments.data() + arguments.integer("size")};
  };
  tests::run("code that reads its schema",
             [=] { define_and_call("sound", reads_size, {{"size", 3}}); });
  tests::run("code that has drifted from its schema", [=] {
    CHECK_THAT(tests::throws("ignored its argument size", [] {
      define_and_call("idle", [](Arguments& arguments) -> Results { return {arguments.data()}; });
    }));
    CHECK_THAT(tests::throws("has no argument length", [] {
      define_and_call("renamed",
                      [](Arguments& arguments) -> Results { return {arguments.tensor("length")}; });
    }));
    CHECK_THAT(tests::throws("was given an argument that it lacks",
                             [=] { define_and_call("called", reads_size, {{"length", 3}}); }));
  });
}

}  // namespace

int main() {
  registration();
  calls();
}

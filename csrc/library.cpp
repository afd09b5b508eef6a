// Registers every operator from its record.
#include "accelerate/switch.h"
#include "adapters/adapters.h"
#include "autograd/derivatives.h"
#include "core/strategy.h"
#include "ops/index/scatter_shortcuts.h"
#include "ops/records.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

std::optional<StrategyProbe> probe;

std::optional<Strategy> strategy_named(const std::optional<std::string>& name) {
  if (!name) return {};
  const auto* found = std::ranges::find(kStrategyNames, *name);
  TORCH_CHECK_VALUE(found != std::end(kStrategyNames), "there is no strategy ", *name);
  return static_cast<Strategy>(found - kStrategyNames);
}

void begin_probe(const std::optional<std::string>& forced,
                 const std::optional<std::string>& left_out) {
  TORCH_CHECK_VALUE(strategy_named(forced) < kFirstSpecialCase, forced.value_or(""),
                    " is a special case, which can be left out but not forced");
  probe.emplace(strategy_named(forced), strategy_named(left_out));
}

// The names of the strategies that have run, and of the special cases.
std::tuple<std::vector<std::string>, std::vector<std::string>> end_probe() {
  std::vector<std::string> strategies, special_cases;
  for (size_t i = 0; i < std::size(kStrategyNames); ++i) {
    const auto strategy = static_cast<Strategy>(i);
    if (probe && probe->saw(strategy))
      (strategy < kFirstSpecialCase ? strategies : special_cases).emplace_back(kStrategyNames[i]);
  }
  probe.reset();
  return {strategies, special_cases};
}

}  // namespace

TORCH_LIBRARY(torch_ops, library) {
  static const Records records = all_records();
  check_records(records);
  for (const Record& record : records) define(library, record);
  for (const Record& record : records) {
    register_derivative(library, record, records);
    register_quantized(library, record);
    register_mkldnn(library, record);
  }
  define_scatter_shortcuts(library);

  // Questions about the library itself, which never appear in a graph.
  library.def("_cpu_capability() -> str", [] { return std::string(cpu_capability()); });
  library.def("_records() -> str", [] { return describe_records(records); });
  library.def("_begin_probe(str? forced, str? left_out=None) -> ()", begin_probe);
  library.def("_end_probe() -> (str[], str[])", end_probe);
  define_acceleration(library);
}

}  // namespace torch_ops

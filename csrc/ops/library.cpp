// Registers every operator from its record.
#include "accelerate/switch.h"
#include "adapters/adapters.h"
#include "autograd/linear.h"
#include "core/strategy.h"
#include "ops/records.h"
#include "platform/devices.h"

namespace torch_ops {
namespace {

std::optional<StrategyProbe> probe;

void begin_probe(const std::optional<std::string>& forced) {
  const auto* name = std::ranges::find(kStrategyNames, forced.value_or(""));
  TORCH_CHECK_VALUE(!forced || name != std::end(kStrategyNames), "there is no strategy ",
                    forced.value_or(""));
  probe.emplace(forced ? std::optional(static_cast<Strategy>(name - kStrategyNames))
                       : std::nullopt);
}

// The names of the strategies that have run.
std::vector<std::string> end_probe() {
  std::vector<std::string> names;
  for (size_t i = 0; i < std::size(kStrategyNames); ++i) {
    if (probe && probe->saw(static_cast<Strategy>(i))) names.emplace_back(kStrategyNames[i]);
  }
  probe.reset();
  return names;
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

  // Questions about the library itself, which never appear in a graph.
  library.def("_cpu_capability() -> str", [] { return std::string(cpu_capability()); });
  library.def("_records() -> str", [] { return describe_records(records); });
  library.def("_begin_probe(str? forced) -> ()", begin_probe);
  library.def("_end_probe() -> str[]", end_probe);
  define_acceleration(library);
}

}  // namespace torch_ops

#include "core/strategy.h"

#include <stdexcept>

namespace torch_ops {
namespace {

std::atomic<StrategyProbe*> active_probe;

uint64_t bit_of(Strategy strategy) {
  static_assert(std::size(kStrategyNames) <= 64);
  return uint64_t{1} << static_cast<int>(strategy);
}

}  // namespace

bool takes(Strategy strategy, bool is_best) {
  const StrategyProbe* const probe = active_probe;
  if (probe == nullptr) return is_best;
  return probe->forced_ ? strategy == probe->forced_ : is_best && strategy != probe->left_out_;
}

bool uses(Strategy special_case, bool applies) {
  const StrategyProbe* const probe = active_probe;
  if (!applies || (probe != nullptr && special_case == probe->left_out_)) return false;
  announce(special_case);
  return true;
}

void announce(Strategy strategy) {
  if (StrategyProbe* const probe = active_probe) probe->seen_ |= bit_of(strategy);
}

StrategyProbe::StrategyProbe(std::optional<Strategy> forced, std::optional<Strategy> left_out)
    : forced_(forced), left_out_(left_out) {
  StrategyProbe* none = nullptr;
  if (!active_probe.compare_exchange_strong(none, this)) {
    throw std::logic_error("torch_ops: there is a strategy probe already");
  }
}

StrategyProbe::~StrategyProbe() {
  active_probe = nullptr;
}

bool StrategyProbe::saw(Strategy strategy) const {
  return (seen_ & bit_of(strategy)) != 0;
}

}  // namespace torch_ops

#include "accelerate/trial.h"

#include <ATen/DeviceAccelerator.h>

#include "ops/layout.h"

namespace torch_ops {
namespace {

thread_local std::unique_ptr<Trial> this_threads_trial;

// A forced trial's times are not used, and its test may be capturing a graph.
std::chrono::steady_clock::time_point time_once_idle(c10::Device device) {
  if (device.is_cuda() && this_threads_trial->routing != Routing::forced)
    at::accelerator::synchronizeDevice(device.index());
  return std::chrono::steady_clock::now();
}

std::string layout_name(const Tensor& tensor) {
  if (tensor.is_nested()) return "nested";
  if (tensor.layout() != at::kStrided) return c10::str(tensor.layout());
  if (is_channels_last(tensor)) return "channels-last";
  return tensor.is_contiguous() ? "contiguous" : "strided";
}

bool indexes_or_pools(std::string_view name) {
  const auto has = [=](const char* word) { return name.find(word) != std::string_view::npos; };
  return std::ranges::any_of(std::array{"::index", "::_index", "gather", "scatter", "segment",
                                        "embedding", "pool", "::take", "::put", "masked_select"},
                             has);
}

struct OtherCall : at::ObserverContext {
  size_t logged_before;
  std::optional<Trial::Timing> timing;  // none for an operator of ours
};

}  // namespace

std::string shape_name(const Tensor& tensor) {
  return tensor.is_nested() ? "" : c10::Join("x", tensor.sym_sizes());
}

Trial::Trial(Routing routing, bool sees_others) : routing(routing) {
  if (sees_others) {
    observer_ = at::addThreadLocalCallback(at::RecordFunctionCallback(before_other, after_other)
                                               .scopes({at::RecordScope::FUNCTION})
                                               .needsInputs(true));
  }
  ++count_;
}

Trial::~Trial() {
  --count_;
  if (observer_) at::removeCallback(*observer_);
}

void Trial::begin(std::string_view routing, bool sees_others) {
  constexpr std::string_view kNames[] = {"stock", "usual", "forced"};
  const auto* name = std::ranges::find(kNames, routing);
  TORCH_CHECK_VALUE(name != std::end(kNames), "there is no routing ", routing);
  TORCH_CHECK(!this_threads_trial, "explain: this thread is already explaining a model");
  this_threads_trial = std::make_unique<Trial>(static_cast<Routing>(name - kNames), sees_others);
}

Trial::Log Trial::end() {
  const std::unique_ptr<Trial> trial = std::move(this_threads_trial);
  return trial ? std::move(trial->log_) : Log();
}

Trial* Trial::current() {
  return this_threads_trial.get();
}

Trial::Timing::Timing(const Tensor& input, std::string description)
    : device_(input.device()),
      facts_{std::move(description), shape_name(input),
             std::string(c10::getDtypeNames(input.scalar_type()).first), layout_name(input)},
      start_(time_once_idle(device_)) {}

void Trial::Timing::write(Log& log, Objection objection) {
  auto& [calls, seconds] = log;
  seconds.push_back(std::chrono::duration<double>(time_once_idle(device_) - start_).count());
  calls.emplace_back(std::move(facts_)).emplace_back(objection != nullptr ? objection : "");
}

std::unique_ptr<at::ObserverContext> Trial::before_other(const at::RecordFunction& call) {
  constexpr std::string_view kStock = "aten::";
  Trial* const trial = current();
  if (trial == nullptr || trial->is_in_call_ || trial->is_in_other_) return {};
  const std::string_view name = call.name();
  const auto inputs = call.inputs();
  const bool is_listed = name.starts_with(kStock) && indexes_or_pools(name) && !inputs.empty() &&
                         inputs[0].isTensor() && inputs[0].toTensor().defined();
  if (!is_listed && !name.starts_with("torch_ops::")) return {};
  auto other = std::make_unique<OtherCall>();
  other->logged_before = std::get<0>(trial->log_).size();
  if (is_listed)
    other->timing.emplace(inputs[0].toTensor(), std::string(name.substr(kStock.size())));
  trial->is_in_other_ = true;
  return other;
}

// An operator that led to a stand-in has been logged as that.
void Trial::after_other(const at::RecordFunction&, at::ObserverContext* context) {
  Trial* const trial = current();
  auto* const other = static_cast<OtherCall*>(context);
  if (trial == nullptr || other == nullptr) return;
  trial->is_in_other_ = false;
  if (other->timing && std::get<0>(trial->log_).size() == other->logged_before)
    other->timing->write(trial->log_, objections::kNotCovered);
}

}  // namespace torch_ops

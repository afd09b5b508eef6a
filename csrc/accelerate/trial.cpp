#include "accelerate/trial.h"

#include <ATen/DeviceAccelerator.h>

#include "ops/layout.h"

namespace torch_ops {
namespace {

thread_local std::unique_ptr<Trial> this_threads_trial;

std::chrono::steady_clock::time_point time_once_idle(const Tensor& tensor) {
  if (tensor.is_cuda()) at::accelerator::synchronizeDevice(tensor.device().index());
  return std::chrono::steady_clock::now();
}

std::string layout_name(const Tensor& tensor) {
  if (tensor.is_nested()) return "nested";
  if (tensor.layout() != at::kStrided) return c10::str(tensor.layout());
  if (is_channels_last(tensor)) return "channels-last";
  return tensor.is_contiguous() ? "contiguous" : "strided";
}

}  // namespace

void Trial::begin(std::string_view routing) {
  constexpr std::string_view kNames[] = {"stock", "usual", "forced"};
  const auto* name = std::ranges::find(kNames, routing);
  TORCH_CHECK_VALUE(name != std::end(kNames), "there is no routing ", routing);
  TORCH_CHECK(!this_threads_trial, "explain: this thread is already explaining a model");
  this_threads_trial = std::make_unique<Trial>(static_cast<Routing>(name - kNames));
}

Trial::Log Trial::end() {
  const std::unique_ptr<Trial> trial = std::move(this_threads_trial);
  return trial ? std::move(trial->log_) : Log();
}

Trial* Trial::current() {
  return this_threads_trial.get();
}

Trial::Entry::Entry(Trial& trial, const Tensor& input, std::string description)
    : trial_(trial),
      input_(input),
      description_(std::move(description)),
      start_(time_once_idle(input)) {
  trial_.is_in_call_ = true;
}

void Trial::Entry::finish() {
  auto& [calls, seconds] = trial_.log_;
  seconds.push_back(std::chrono::duration<double>(time_once_idle(input_) - start_).count());
  calls.push_back({std::move(description_),
                   input_.is_nested() ? "" : c10::Join("x", input_.sym_sizes()),
                   std::string(c10::getDtypeNames(input_.scalar_type()).first), layout_name(input_),
                   trial_.objection != nullptr ? trial_.objection : ""});
}

}  // namespace torch_ops

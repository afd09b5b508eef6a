// A trial routes one thread's calls in a way of its own, whatever the process does, and logs them.
#pragma once

#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>

#include <atomic>
#include <chrono>

#include "accelerate/rule.h"

namespace torch_ops {

enum class Routing : uint8_t {
  stock,
  usual,
  forced,  // for tests: our kernels take whatever they answer as stock does, however slowly
};

// As in "3x4".
std::string shape_name(const Tensor& tensor);

class Trial {
 public:
  // For each call: its description, shape, dtype, layout and objection. Then the seconds of each.
  using Log = std::tuple<std::vector<std::vector<std::string>>, std::vector<double>>;

  // One that `sees_others` also logs the indexing and pooling that no stand-in is offered, at the
  // cost of about a microsecond for every operator.
  static void begin(std::string_view routing, bool sees_others);
  static Log end();

  // This thread's, or null.
  static Trial* current();

  // In any thread, which is much quicker to ask.
  static bool exists_anywhere() { return count_.load(std::memory_order_relaxed) > 0; }

  Trial(Routing routing, bool sees_others);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial();

  // Returns run(this thread's trial), which leaves its objection there. Stock's operators call each
  // other, and only the outermost is logged.
  template <class Describe, class Run>
  static decltype(auto) logged(const Tensor& input, const Describe& describe, const Run& run) {
    Trial* const trial = current();
    if (trial == nullptr || trial->is_in_call_) return run(trial);
    Timing timing(input, describe());
    trial->is_in_call_ = true;
    const auto leave = c10::make_scope_exit([=] { trial->is_in_call_ = false; });
    decltype(auto) result = run(trial);
    timing.write(trial->log_, trial->objection);
    return result;
  }

  // A call that has begun.
  class Timing {
   public:
    Timing(const Tensor& input, std::string description);
    void write(Log& log, Objection objection);

   private:
    c10::Device device_;
    std::vector<std::string> facts_;
    std::chrono::steady_clock::time_point start_;
  };

  const Routing routing;
  Objection objection = nullptr;  // the latest, which is that of the innermost operator

 private:
  static std::unique_ptr<at::ObserverContext> before_other(const at::RecordFunction& call);
  static void after_other(const at::RecordFunction& call, at::ObserverContext* context);

  static inline std::atomic<int> count_;
  std::optional<at::CallbackHandle> observer_;
  bool is_in_call_ = false, is_in_other_ = false;
  Log log_;
};

}  // namespace torch_ops

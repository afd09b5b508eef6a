// A trial routes one thread's calls in a way of its own, whatever the process does, and logs them.
#pragma once

#include <atomic>
#include <chrono>

#include "accelerate/rule.h"

namespace torch_ops {

enum class Routing : uint8_t {
  stock,
  usual,
  forced,  // for tests: our kernels take whatever they answer as stock does, however slowly
};

class Trial {
 public:
  // For each call: its description, shape, dtype, layout and objection. Then the seconds of each.
  using Log = std::tuple<std::vector<std::vector<std::string>>, std::vector<double>>;

  static void begin(std::string_view routing);
  static Log end();

  // This thread's, or null.
  static Trial* current();

  // In any thread, which is much quicker to ask.
  static bool exists_anywhere() { return count_.load(std::memory_order_relaxed) > 0; }

  explicit Trial(Routing routing) : routing(routing) { ++count_; }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() { --count_; }

  // Stock's operators call each other, and only the outermost is logged.
  bool is_in_call() const { return is_in_call_; }

  // Lasts for one such call.
  class Entry {
   public:
    Entry(Trial& trial, const Tensor& input, std::string description);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() { trial_.is_in_call_ = false; }

    void finish();

   private:
    Trial& trial_;
    const Tensor& input_;
    std::string description_;
    std::chrono::steady_clock::time_point start_;
  };

  const Routing routing;
  Objection objection = nullptr;  // the latest, which is that of the innermost operator

 private:
  static inline std::atomic<int> count_;
  bool is_in_call_ = false;
  Log log_;
};

}  // namespace torch_ops

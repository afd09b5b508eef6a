// A trial routes one thread's calls in a way of its own, whatever the process does, and logs them.
#pragma once

#include <chrono>

#include "dispatch/checks.h"

namespace torch_ops {

// Why a call stays with stock, or null.
using Objection = const char*;

enum class Routing : uint8_t {
  stock,
  usual,
  forced,  // our kernels take whatever they would answer as stock does, however slowly
};

class Trial {
 public:
  // For each call: its description, shape, dtype, layout and objection. Then the seconds of each.
  using Log = std::tuple<std::vector<std::vector<std::string>>, std::vector<double>>;

  static void begin(std::string_view routing);
  static Log end();

  // This thread's, or null.
  static Trial* current();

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

  Routing routing = Routing::usual;
  Objection objection = nullptr;  // the latest, which is that of the innermost operator

 private:
  bool is_in_call_ = false;
  Log log_;
};

}  // namespace torch_ops

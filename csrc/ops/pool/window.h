// Pooling's one shape step: checks a window, and applies it to symbolic or concrete sizes.
//
// A window's own sizes may be symbolic too, as in max_pool2d(x, x.shape[2:]). Checking those would
// tie a traced program to a range of sizes, so that is left until it runs.
#pragma once

#include "core/pool_geometry.h"
#include "dispatch/record.h"

namespace torch_ops {

// The arguments that a Window reads, as a schema spells them: the first two, or else the third.
inline constexpr char kWindowSchema[] =
    "SymInt[] kernel_size, SymInt[] stride=[], SymInt[] padding=[], SymInt[] dilation=[], "
    "bool ceil_mode=False, *, str auto_pad=\"explicit\"";
inline constexpr char kDivisorSchema[] =
    "bool? count_include_pad=None, SymInt? divisor_override=None";
inline constexpr char kAdaptiveSchema[] = "SymInt[] output_size";

class Window {
 public:
  struct Axis {
    SymInt kernel = 1, stride = 1, pad_before = 0, pad_after = 0;
    int64_t dilation = 1;

    SymInt extent() const { return (kernel - 1) * dilation + 1; }
  };

  explicit Window(Arguments& arguments);

  // Reads the arguments of kDivisorSchema, which an adaptive window lacks.
  void read_divisor(Arguments& arguments);

  int64_t rank() const { return rank_; }

  // The output's shape. Refuses an input shape that the window does not fit.
  Sizes output_shape(c10::SymIntArrayRef input) const;

  // The shape of the input with these spatial sizes that pools to `output`. Refuses a mismatch.
  Sizes input_shape(std::string_view name, const Tensor& output, c10::SymIntArrayRef spatial) const;

  // The rest is for shapes that those two have accepted.

  // How many cells the largest window has, unless that is symbolic.
  std::optional<int64_t> cells(c10::SymIntArrayRef input) const;

  // An axis of a window that is not adaptive, with SAME's padding worked out.
  Axis placed(int64_t axis, const SymInt& input, const SymInt& output) const;

  // The shapes are not empty.
  PoolGeometry geometry(c10::SymIntArrayRef input, c10::SymIntArrayRef output,
                        bool channels_last) const;

 private:
  enum class Kind : uint8_t { given_padding, same_upper, same_lower, adaptive };

  const char* ranked_by() const { return kind_ == Kind::adaptive ? "output_size" : "kernel_size"; }
  void read_fixed(Arguments& arguments);
  SymInt output_size(int64_t axis, const SymInt& size) const;
  SymInt adaptive_output_size(int64_t axis, const SymInt& size) const;
  PoolAxis concrete(int64_t axis, int64_t input, int64_t output) const;

  std::string_view op_;
  Kind kind_ = Kind::adaptive;
  int64_t rank_ = 0;
  Axis axes_[kPoolAxes];  // without SAME's padding
  Sizes adaptive_sizes_;
  bool ceil_mode_ = false;
  bool count_padding_ = false;
  int64_t divisor_override_ = 0;
};

inline bool is_adaptive(Arguments& arguments) {
  return arguments.find("kernel_size") == nullptr;
}

// Reads the argument of kAdaptiveSchema.
Sizes read_output_size(Arguments& arguments);

// Refuses all but `rank` spatial axes after the channels, with or without a batch axis.
void check_pooled_rank(std::string_view op, std::string_view name, c10::SymIntArrayRef shape,
                       int64_t rank, std::string_view ranked_by);

// The same job, with the axes that are not pooled joined to the channels or the planes, where they
// need no window logic. Offsets stay as they are, but positions within a plane do not.
PoolGeometry simplified(PoolGeometry geometry);

}  // namespace torch_ops

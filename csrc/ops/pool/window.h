// Pooling's one shape step: checks a window, and applies it to symbolic or concrete sizes.
#pragma once

#include "core/pool_geometry.h"
#include "dispatch/arguments.h"
#include "torch_ops/pool.h"

namespace torch_ops {

// The arguments that a Window reads, as a schema spells them.
inline constexpr char kWindowSchema[] =
    "int[] kernel_size, int[] stride=[], int[] padding=[], int[] dilation=[], "
    "bool ceil_mode=False, *, str auto_pad=\"explicit\"";
inline constexpr char kDivisorSchema[] = "bool? count_include_pad=None, int? divisor_override=None";

class Window {
 public:
  explicit Window(Arguments& arguments);

  // Reads the arguments of kDivisorSchema.
  void read_divisor(Arguments& arguments);

  int64_t rank() const { return static_cast<int64_t>(axes_.size()); }
  at::ScalarType offset_dtype() const { return cells_ <= kByteOffsetCells ? at::kByte : at::kInt; }

  // Unbatched tensors are always pooled as channels-first.
  bool reads_channels_last(const Tensor& input) const;

  // The output's shape. Refuses an input shape that the window does not fit.
  Sizes output_shape(c10::SymIntArrayRef input) const;

  // The shape of the input with these spatial sizes that pools to `output`. Refuses a mismatch.
  Sizes input_shape(std::string_view name, const Tensor& output, c10::SymIntArrayRef spatial) const;

  // For shapes that the two functions above have accepted, and that are not empty.
  PoolGeometry geometry(c10::SymIntArrayRef input, c10::SymIntArrayRef output,
                        bool channels_last) const;

 private:
  enum class Padding : uint8_t { given, same_upper, same_lower };

  void check_rank(std::string_view name, c10::SymIntArrayRef shape) const;
  SymInt output_size(int64_t axis, const SymInt& size) const;
  PoolAxis placed(int64_t axis, int64_t input, int64_t output) const;

  std::string_view op_;
  c10::SmallVector<PoolAxis, kPoolAxes> axes_;  // without sizes, and without SAME's padding
  int64_t cells_ = 1;
  Padding padding_ = Padding::given;
  bool ceil_mode_ = false;
  bool count_padding_ = false;
  int64_t divisor_override_ = 0;
};

// The arguments of kWindowSchema, for a call from the C++ API.
c10::SmallVector<Named, 12> window_arguments(const PoolWindow& window);

// The same job, with the axes that are not pooled joined to the channels or the planes, where they
// need no window logic. Offsets stay as they are, but positions within a plane do not.
PoolGeometry simplified(PoolGeometry geometry);

}  // namespace torch_ops

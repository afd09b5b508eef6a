#pragma once

#include "core/common.h"
#include "dispatch/record.h"

namespace torch_ops {

// The element type for `dtype`, if kernels compute in it. Bool counts as uint8.
inline std::optional<Element> find_element(at::ScalarType dtype) {
  switch (dtype) {
    case at::kHalf:
      return Element::float16;
    case at::kBFloat16:
      return Element::bfloat16;
    case at::kFloat:
      return Element::float32;
    case at::kDouble:
      return Element::float64;
    case at::kBool:
    case at::kByte:
      return Element::uint8;
    case at::kChar:
      return Element::int8;
    case at::kShort:
      return Element::int16;
    case at::kInt:
      return Element::int32;
    case at::kLong:
      return Element::int64;
    default:
      return std::nullopt;
  }
}

// For a dtype that has been checked.
inline Element element_of(at::ScalarType dtype) {
  const std::optional<Element> element = find_element(dtype);
  if (!element) no_kernel_for_element();
  return *element;
}

inline Element element_of(const Tensor& tensor) {
  return element_of(tensor.scalar_type());
}

inline constexpr Dtypes kAnyDtype{[](at::ScalarType) { return true; }, ""};

inline constexpr Dtypes kFloats{
    [](at::ScalarType dtype) { return find_element(dtype) && c10::isFloatingType(dtype); },
    "the dtype must be float16, bfloat16, float32 or float64"};

// Kernels lack some integer dtypes. This is the narrowest that they have and that holds `dtype`.
inline at::ScalarType widened(at::ScalarType dtype) {
  return dtype == at::kUInt16 ? at::kInt : dtype == at::kUInt32 ? at::kLong : dtype;
}

inline constexpr Dtypes kOrderedDtypes{
    [](at::ScalarType dtype) { return find_element(widened(dtype)).has_value(); },
    "the dtype must be float16, bfloat16, float32, float64, bool, or an integer other than uint64",
    widened};

inline constexpr Dtypes kUnquantizedDtypes{
    [](at::ScalarType dtype) { return !c10::isQIntType(dtype); },
    "the dtype must not be a quantized one"};

inline bool is_summed_complex(at::ScalarType dtype) {
  return dtype == at::kComplexFloat || dtype == at::kComplexDouble;
}

// Those that some reduction of a bag takes.
inline constexpr Dtypes kReducibleDtypes{
    [](at::ScalarType dtype) { return kOrderedDtypes.holds(dtype) || is_summed_complex(dtype); },
    "the dtype must be float16, bfloat16, float32, float64, complex64, complex128, bool, or an "
    "integer other than uint64"};

inline constexpr Dtypes kSumDtypes{
    [](at::ScalarType dtype) {
      return kFloats.holds(dtype) || is_summed_complex(dtype) || dtype == at::kInt ||
             dtype == at::kLong;
    },
    "the dtype must be float16, bfloat16, float32, float64, complex64, complex128, int32 or int64"};

// The dtype in which gather's adjoint takes a gradient of `dtype`.
inline at::ScalarType summable(at::ScalarType dtype) {
  if (c10::isFloat8Type(dtype)) return at::kFloat;
  return dtype != at::kInt && c10::isIntegralType(dtype, /*includeBool=*/true) ? at::kLong : dtype;
}

inline constexpr Dtypes kSummableDtypes{
    [](at::ScalarType dtype) {
      return find_element(c10::toRealValueType(summable(dtype))).has_value();
    },
    "the dtype must be one whose values can be added"};

// The dtype in which kernels read indices of `dtype`.
inline at::ScalarType index_dtype(at::ScalarType dtype) {
  return dtype == at::kByte || dtype == at::kChar ? at::kShort : widened(dtype);
}

inline constexpr Dtypes kIndexDtypes{[](at::ScalarType dtype) {
                                       return c10::isIntegralType(dtype, /*includeBool=*/false) &&
                                              dtype != at::kUInt64;
                                     },
                                     "the dtype of indices must be an integer other than uint64"};

}  // namespace torch_ops

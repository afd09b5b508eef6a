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

inline constexpr Dtypes kOrderedDtypes{
    [](at::ScalarType dtype) { return find_element(dtype).has_value(); },
    "the dtype must be float16, bfloat16, float32, float64, a signed integer, uint8 or bool"};

inline constexpr Dtypes kUnquantizedDtypes{
    [](at::ScalarType dtype) { return !c10::isQIntType(dtype); },
    "the dtype must not be a quantized one"};

inline constexpr Dtypes kSumDtypes{
    [](at::ScalarType dtype) {
      return kFloats.holds(dtype) || dtype == at::kInt || dtype == at::kLong;
    },
    "the dtype must be float16, bfloat16, float32, float64, int32 or int64"};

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

inline constexpr Dtypes kIndexDtypes{[](at::ScalarType dtype) {
                                       return dtype == at::kShort || dtype == at::kInt ||
                                              dtype == at::kLong;
                                     },
                                     "the dtype of indices must be int16, int32 or int64"};

}  // namespace torch_ops

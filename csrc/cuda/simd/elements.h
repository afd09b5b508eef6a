// From an Element to its type: each function calls visit(T{}).
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "core/common.h"

namespace torch_ops::cuda {

// What arithmetic on a T is done in.
template <class T>
using Compute =
    std::conditional_t<std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>, float, T>;

// The types that networks run in. The others get only general kernels, to keep the build short.
template <class T>
concept Tuned = std::is_same_v<Compute<T>, float> || sizeof(T) == 1;

template <class Visit>
void with_float(Element element, const Visit& visit) {
  if (element == Element::float16) return visit(__half{});
  if (element == Element::bfloat16) return visit(__nv_bfloat16{});
  if (element == Element::float32) return visit(float{});
  if (element == Element::float64) return visit(double{});
  no_kernel_for_element();
}

template <class Visit>
void with_element(Element element, const Visit& visit) {
  if (element == Element::uint8) return visit(uint8_t{});
  if (element == Element::int8) return visit(int8_t{});
  if (element == Element::int16) return visit(int16_t{});
  if (element == Element::int32) return visit(int32_t{});
  if (element == Element::int64) return visit(int64_t{});
  with_float(element, visit);
}

}  // namespace torch_ops::cuda

#pragma once

#include <type_traits>

#include "core/pool_geometry.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Where the offsets of a call are, in whichever width its window needs.
template <class Void>
struct Offsets {
  template <class T>
  using Pointer = std::conditional_t<std::is_const_v<Void>, const T*, T*>;

  Offsets(const PoolGeometry& geometry, Void* data)
      : data_(data), are_bytes_(geometry.window_cells() <= kByteOffsetCells) {}

  template <class Body>
  TORCH_OPS_INLINE void visit(const Body& body) const {
    if (are_bytes_) {
      body(static_cast<Pointer<uint8_t>>(data_));
    } else {
      body(static_cast<Pointer<int32_t>>(data_));
    }
  }

 private:
  Void* data_;
  bool are_bytes_;
};

// The arrays of one forward call.
template <class Stored>
struct PoolArrays {
  const Stored* input;
  Stored* output;
  Offsets<void> offsets;
};

// The arrays of one adjoint call: max pool's if there are offsets, and the average's if not.
template <class Stored>
struct AdjointArrays {
  const Stored* grad;
  const uint8_t* offsets;
  Stored* grad_input;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA

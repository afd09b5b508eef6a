#pragma once

#include "core/pool_geometry.h"
#include "cpu/simd/elements.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Where the offsets of a call are, in whichever width its window needs.
template <class Void>
struct Offsets {
  template <class T>
  using Pointer = std::conditional_t<std::is_const_v<Void>, const T*, T*>;

  Offsets(const PoolGeometry& geometry, Void* data)
      : data_(data), are_bytes_(has_byte_offsets(geometry)) {}

  TORCH_OPS_INLINE bool are_wanted() const { return data_ != nullptr; }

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
  PoolArrays(const PoolGeometry& geometry, const void* input, void* output, void* offsets = nullptr)
      : input(static_cast<const Stored*>(input)),
        output(static_cast<Stored*>(output)),
        offsets(geometry, offsets) {}

  // Finishes a vector of totals, and stores the results.
  template <class Reduction, class Total, class Divisors>
  TORCH_OPS_INLINE void put(int64_t at, const Reduction& reduction, Total total,
                            Divisors divisors) const {
    store_as(output + at, reduction.finish(total, divisors));
    if constexpr (Reduction::kTracksOffsets) {
      offsets.visit([&](auto* to) TORCH_OPS_LAMBDA_INLINE { store_as(to + at, total.second); });
    }
  }

  // The same for the first `count` lanes, and for a call that may want no offsets after all.
  template <class Reduction, class Total, class Divisors>
  TORCH_OPS_INLINE void put_first(int64_t at, const Reduction& reduction, Total total,
                                  Divisors divisors, int64_t count) const {
    store_first_as(output + at, reduction.finish(total, divisors), count);
    if constexpr (Reduction::kTracksOffsets) {
      if (!offsets.are_wanted()) return;
      offsets.visit([&](auto* to)
                        TORCH_OPS_LAMBDA_INLINE { store_first_as(to + at, total.second, count); });
    }
  }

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

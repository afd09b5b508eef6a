// Finds the cells that saved offsets name, a vector at a time, at the same cost for any window.
#pragma once

#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/scatter/bands.h"
#include "cpu/pool/visits.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// How cells are numbered. A cell's *place* is its distance from the `origin`.
struct Numbering {
  bool counts_pixels;  // of one plane, and not the elements of the input
  int64_t origin;
  // Places are below this. An offset that names any other, or padding, or no tap at all, gets one
  // of the next kSparePlaces instead.
  int64_t limit;
};

inline constexpr int kSparePlaces = kLanes<int32_t>;
inline constexpr int64_t kMostDecoded = 1024;

// One thread's. A Place is int32_t where that can hold all the arithmetic, and else int64_t.
template <class Place>
class OffsetDecoder {
 public:
  OffsetDecoder(const PoolGeometry& geometry, const void* offsets)
      : geometry_(geometry), offsets_(geometry, offsets) {}

  // Calls body(outputs, places) for runs of at most kMostDecoded that cover the box, in order.
  template <class Body>
  TORCH_OPS_INLINE void for_each(const WindowBox& box, Numbering numbering, const Body& body) {
    walk(box, numbering, &body, [](const void* erased, Range outputs, const Place* places) {
      (*static_cast<const Body*>(erased))(outputs, places);
    });
  }

 private:
  using Word = std::make_unsigned_t<Place>;  // which wraps
  static constexpr int N = kLanes<Place>;
  static constexpr int64_t kMostRows = 256;

  struct RealTaps {
    Word first, count;
  };

  // What the windows in a row of the output have in common.
  struct Row {
    Word place;
    RealTaps depth, height;
  };

  void walk(const WindowBox& box, Numbering numbering, const void* body,
            void (*call)(const void*, Range, const Place*));

  // The same `part` of each of the listed rows, which starts with this output in the first.
  template <bool kHasDepth>
  void decode(int64_t first_output, int64_t rows, Range part, const Pitches& pitches,
              Numbering numbering);

  const PoolGeometry& geometry_;
  Offsets<const void> offsets_;
  CachedVisits<int> depths_, heights_;
  Row rows_[kMostRows];
  Place given_[kMostDecoded + N] = {}, places_[kMostDecoded + N];
};

bool has_narrow_places(const PoolGeometry& geometry);

// Calls body(decoder).
template <class Body>
void with_decoder(const PoolGeometry& geometry, const void* offsets, const Body& body) {
  has_narrow_places(geometry) ? body(OffsetDecoder<int32_t>(geometry, offsets))
                              : body(OffsetDecoder<int64_t>(geometry, offsets));
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA

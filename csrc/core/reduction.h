#pragma once

#include "core/reducer.h"

namespace torch_ops {

template <class R>
struct DivisorOf {
  using type = typename R::Number;  // a stand-in, which nothing reads
};

template <Divides R>
struct DivisorOf<R> {
  using type = typename R::Divisor;
};

// A reducer as the strategies use it, with its options made uniform. With kTracks, a total is the
// Pair of a value and the offset of the cell that won. Without, offsets are ignored, and the
// compiler drops the arithmetic behind them. So it does with a divisor that is not wanted.
template <Reducer R, bool kTracks = false>
  requires(Selects<R> || !kTracks)
struct Reduction {
  using Rule = R;
  using Math = typename R::Math;
  using Number = typename R::Number;
  using Divisor = typename DivisorOf<R>::type;
  template <class V>
  using Offset = typename Math::template Offset<V>;
  template <class V>
  using Total = std::conditional_t<kTracks, Pair<V, Offset<V>>, TotalOf<R, V>>;

  static constexpr bool kTracksOffsets = kTracks;
  static constexpr bool kDivides = Divides<R>;
  static constexpr bool kSelects = Selects<R>;
  static constexpr bool kDrifts = Drifts<R>;

  R reducer;

  // It wins if every cell ties with it, so it has the offset of the first real one.
  template <class V>
  TORCH_OPS_INLINE Total<V> identity(Offset<V> first_real = Offset<V>{}) const {
    return with_offset<V>(reducer.template identity<V>(), first_real);
  }

  template <class V>
  TORCH_OPS_INLINE Total<V> lift(V cell, Offset<V> offset = Offset<V>{}) const {
    return with_offset<V>(reducer.lift(cell), offset);
  }

  template <class T>
  TORCH_OPS_INLINE T merge(T earlier, T later) const {
    if constexpr (kTracks) {
      const auto keeps = reducer.keeps(earlier.first, later.first);
      return {Math::select(keeps, earlier.first, later.first),
              Math::select(keeps, earlier.second, later.second)};
    } else {
      return reducer.merge(earlier, later);
    }
  }

  // For cells that lie `distance` further into the window than their offsets say.
  template <class T, class Distance>
  TORCH_OPS_INLINE static T shifted(T total, Distance distance) {
    if constexpr (kTracks) total.second += distance;
    return total;
  }

  template <class T, class Divisors>
  TORCH_OPS_INLINE auto finish(T total, Divisors divisor) const {
    if constexpr (kDivides) {
      return reducer.finish(without_offset(total), divisor);
    } else {
      return reducer.finish(without_offset(total));
    }
  }

 private:
  template <class V>
  TORCH_OPS_INLINE static Total<V> with_offset(TotalOf<R, V> total, Offset<V> offset) {
    if constexpr (kTracks) {
      return {total, offset};
    } else {
      return total;
    }
  }

  template <class T>
  TORCH_OPS_INLINE static auto without_offset(T total) {
    if constexpr (kTracks) {
      return total.first;
    } else {
      return total;
    }
  }
};

// A tracking reduction for totals that may get no cell. Those have the offset -1, and give 0.
template <Reducer R>
struct Contest : Reduction<R, /*kTracks=*/true> {
  using Tracking = Reduction<R, /*kTracks=*/true>;
  using Math = typename R::Math;

  template <class V, class Offset = typename Math::template Offset<V>>
  TORCH_OPS_INLINE auto identity(Offset = Offset{}) const {
    return Tracking::template identity<V>(Math::template constant<Offset>(-1));
  }

  // The first cell wins even if it ties with the identity.
  template <class T>
  TORCH_OPS_INLINE T merge(T earlier, T later) const {
    const T total = Tracking::merge(earlier, later);
    return {total.first, Math::select(total.second < 0, later.second, total.second)};
  }

  template <class T, class Divisors>
  TORCH_OPS_INLINE auto finish(T total, Divisors divisor) const {
    const auto result = Tracking::finish(total, divisor);
    return Math::select(total.second < 0, decltype(result){}, result);
  }
};

}  // namespace torch_ops

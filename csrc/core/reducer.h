// The reducer contract: how cells combine, whichever device runs it and wherever the cells are.
//
//   Number                  what a cell is converted to
//   Math                    the device's arithmetic (see reducers.h)
//   identity<V>()           the total of no cells
//   lift(cell)              the total of one
//   merge(earlier, later)   the total of both
//   finish(total)           the result, as a V
//
// V is a Number on the GPU, and a vector of them on the CPU. A total is a V, or a Pair of them.
// `lift` and `finish` are function objects, so that reducers with the same one can share code.
//
// merge is associative and commutative, but for rounding: strategies group and interleave cells as
// suits them. So that rounding cannot pile up, they carry a long float32 chain in float64, by
// using a V of doubles. Between the rows of a tile it also meets garbage.
//
// Two things are optional:
//
//   Divisor                 Then finish(total, divisor) is told how many cells the window counts.
//   keeps(earlier, later)   Then the reducer *selects*: merge returns `earlier` where this mask is
//                           set, and `later` elsewhere. Two totals tie if they are equal or both
//                           NaN, and never otherwise. A tie keeps the earlier. Strategies honour
//                           that order, may take a cell in twice, and can say which cell won.
#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "core/common.h"

namespace torch_ops {

template <class First, class Second = First>
struct Pair {
  First first;
  Second second;
};

template <class Total>
inline constexpr bool kIsPair = false;
template <class First, class Second>
inline constexpr bool kIsPair<Pair<First, Second>> = true;

// Applies `change` to the totals' first parts, and to their second parts if they have them.
template <class Change, class Total, class... Others>
TORCH_OPS_INLINE auto map_parts(const Change& change, Total total, Others... others) {
  if constexpr (kIsPair<Total>) {
    using First = decltype(change(total.first, others.first...));
    using Second = decltype(change(total.second, others.second...));
    return Pair<First, Second>{change(total.first, others.first...),
                               change(total.second, others.second...)};
  } else {
    return change(total, others...);
  }
}

// The lift or the finish of a reducer that needs none.
struct Unchanged {
  template <class V>
  TORCH_OPS_INLINE V operator()(V value) const {
    return value;
  }
};

template <class R, class V>
using TotalOf = decltype(std::declval<const R&>().lift(std::declval<V>()));

// A V of one number, to check the contract with.
template <class R, class Number = typename R::Number>
using OneOf = typename R::Math::template One<Number>;

template <class R>
concept Divides = requires { typename R::Divisor; };

template <class R>
concept Selects = requires(const R reducer, OneOf<R> total) { reducer.keeps(total, total); };

template <class R, class V, class Total = TotalOf<R, V>>
concept Merges = (std::same_as<Total, V> || (std::same_as<Total, Pair<V>> && !Selects<R>)) &&
                 requires(const R reducer, Total total) {
                   { reducer.template identity<V>() } -> std::same_as<Total>;
                   { reducer.merge(total, total) } -> std::same_as<Total>;
                 };

template <class R, class... Divisor>
concept FinishesWith = requires(const R reducer, TotalOf<R, OneOf<R>> total, Divisor... divisor) {
  { reducer.finish(total, divisor...) } -> std::same_as<OneOf<R>>;
};

template <class R>
concept Finishes =
    (!Divides<R> && FinishesWith<R>) || FinishesWith<R, OneOf<R, typename R::Divisor>>;

// Whether a long chain of merges has to be carried in float64.
template <class R>
concept Drifts = std::same_as<typename R::Number, float> && !Selects<R>;

template <class R>
concept Reducer = std::is_trivially_copyable_v<R> && std::is_class_v<decltype(R::lift)> &&
                  std::is_class_v<decltype(R::finish)> && Merges<R, OneOf<R>> && Finishes<R> &&
                  (!Drifts<R> || Merges<R, OneOf<R, double>>);

}  // namespace torch_ops

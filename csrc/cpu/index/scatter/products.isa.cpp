#include "cpu/index/scatter/in_order.isa.h"
#include "cpu/reduce/elementwise.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

template <class T>
void fill(T* array, int64_t count, T value) {
  parallel_for(count, 1, [=](Range some) {
    for_each_vector<kLanes<T>>(some.size(), [=](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
      store(array + some.begin + i, splat<Vec<T, lanes>>(value));
    });
  });
}

// Replaces each total with step(total, address in the updates), a vector at a time.
template <class Total, class Step>
void advance(const GatherGeometry& geometry, const void* indices, Walk walk, Total* totals,
             const Step& step) {
  for_each_in_order(
      geometry, indices, walk, [=](int64_t to) TORCH_OPS_LAMBDA_INLINE { prefetch(totals + to); },
      [=](int64_t to, int64_t from, auto count, int64_t) TORCH_OPS_LAMBDA_INLINE {
        for_each_vector<kLanes<Total>>(count, [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
          store(totals + to + i, step(load<Vec<Total, lanes>>(totals + to + i), from + i));
        });
      });
}

int64_t update_count(const GatherGeometry& geometry) {
  return geometry.tables() * geometry.lookups * geometry.slice.count();
}

int64_t total_count(const GatherGeometry& geometry) {
  return geometry.tables() * geometry.index.bins() * geometry.slice.count();
}

template <class Total, class T>
void multiply(const GatherGeometry& geometry, const void* indices, const T* factors,
              Total* totals) {
  advance(geometry, indices, {}, totals, [=]<class V>(V total, int64_t at) TORCH_OPS_LAMBDA_INLINE {
    return VectorMath::times(total, load_as<V>(factors + at));
  });
}

template <class T>
void multiply_and_record(const GatherGeometry& geometry, const Products& products) {
  const auto* const factors = static_cast<const T*>(products.factors);
  const auto* const terms = static_cast<const T*>(products.terms);
  auto* const met = static_cast<T*>(products.met);
  const auto run = [&](const auto& add_term) {
    advance(geometry, products.indices, {products.is_reversed, /*writes_for_each_lookup=*/true},
            static_cast<T*>(products.totals),
            [=]<class V>(V total, int64_t at) TORCH_OPS_LAMBDA_INLINE {
              store(met + at, total);
              return add_term(total * load<V>(factors + at), at);
            });
  };
  if (terms == nullptr)
    return run([](auto total, int64_t) TORCH_OPS_LAMBDA_INLINE { return total; });
  run([=]<class V>(V total, int64_t at)
          TORCH_OPS_LAMBDA_INLINE { return total + load<V>(terms + at); });
}

bool are_normal(const double* numbers, int64_t count) {
  bool are_all = true;
  for_each_vector<kLanes<double>>(count, [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
    const auto exponents = load<Vec<int64_t, lanes>>(numbers + i) >> 52 & 0x7ff;
    are_all &= !is_any_set((exponents == 0) | (exponents == 0x7ff));
  });
  return are_all;
}

// It takes one pass in order, and not two. It returns false if a total is zero or out of range.
template <class T>
bool divide_totals(const GatherGeometry& geometry, const void* indices, const T* factors,
                   double* totals, T* others) {
  fill(totals, total_count(geometry), 1.0);
  multiply(geometry, indices, factors, totals);
  if (!are_normal(totals, total_count(geometry))) return false;
  for_each_in_order(
      geometry, indices, {.only_reads_totals = true}, [](int64_t) {},
      [=](int64_t to, int64_t from, auto count, int64_t) TORCH_OPS_LAMBDA_INLINE {
        for_each_vector<kLanes<double>>(count, [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
          using V = Vec<double, lanes>;
          store_as(others + from + i, load<V>(totals + to + i) / load_as<V>(factors + from + i));
        });
      });
  return true;
}

}  // namespace

void multiply_in_order(const GatherGeometry& geometry, Element element, const Products& products) {
  with_type<float, double, int32_t, int64_t>(element, [&]<class T>(T) {
    auto* const totals = static_cast<T*>(products.totals);
    if (!geometry.starts_from_result)
      fill<T>(totals, total_count(geometry), products.terms == nullptr ? 1 : 0);
    if (products.met == nullptr)
      return multiply(geometry, products.indices, static_cast<const T*>(products.factors), totals);
    if constexpr (std::is_floating_point_v<T>) {
      fill(static_cast<T*>(products.met), update_count(geometry), T{0});
      multiply_and_record<T>(geometry, products);
    }
  });
}

void multiply_others(const GatherGeometry& geometry, Element element, const void* given,
                     const void* indices, void* result) {
  with_type<float, double>(element, [&]<class T>(T) {
    const auto* const factors = static_cast<const T*>(given);
    auto* const others = static_cast<T*>(result);
    const Scratch<double> totals(total_count(geometry));
    fill(others, update_count(geometry), T{0});
    if (divide_totals(geometry, indices, factors, totals.data(), others)) return;

    multiply_in_order(geometry, element, {indices, factors, totals.data(), /*met=*/others});
    fill(totals.data(), total_count(geometry), 1.0);
    advance(geometry, indices, {.is_reversed = true, .writes_for_each_lookup = true}, totals.data(),
            [=]<class V>(V later, int64_t at) TORCH_OPS_LAMBDA_INLINE {
              store_as(others + at, times_unless_zero(load_as<V>(others + at), later));
              return times_unless_zero(load_as<V>(factors + at), later);
            });
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA

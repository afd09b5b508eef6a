// The test reducers, through every CPU strategy.
#include "tests/kernels/reducers.h"
#include "cpu/index/bags/reducer.isa.h"
#include "cpu/index/scatter/group.isa.h"
#include "cpu/index/scatter/unsorted.isa.h"
#include "cpu/pool/forward.isa.h"

using namespace torch_ops;
namespace kernels = cpu::TORCH_OPS_ISA;

struct Cpu {
  using Math = kernels::VectorMath;

  template <bool kTracks, class R>
  static void pool(const R& reducer, const PoolGeometry& geometry, const float* input,
                   float* output, void* offsets) {
    const Reduction<R, kTracks> reduction{reducer};
    const kernels::PoolArrays<float> arrays(geometry, input, output, offsets);
    kernels::pool(reduction, reduction, geometry, arrays);
  }

  template <class R>
  static void scatter(const R& reducer, const GatherGeometry& geometry, const float* source,
                      const void* indices, float* result) {
    const Reduction<R> reduction{reducer};
    if (geometry.lookups > 0 && geometry.bags <= 1 && takes(Strategy::unsorted) &&
        kernels::UnsortedScatter(reduction, /*averages=*/false, geometry, source, indices, result)
            .run())
      return;
    scatter_in_groups(reduction, geometry, source, indices, result, nullptr);
  }

  template <class R>
  static void scatter_selection(const R& reducer, const GatherGeometry& geometry,
                                const float* source, const void* indices, float* result,
                                int64_t* winners) {
    scatter_in_groups(Reduction<R, /*kTracks=*/true>{reducer}, geometry, source, indices, result,
                      winners);
  }

  template <class Reduction>
  static void scatter_in_groups(const Reduction& reduction, const GatherGeometry& geometry,
                                const float* source, const void* indices, float* result,
                                int64_t* winners) {
    const cpu::Groups groups = kernels::group_lookups(geometry, indices);
    kernels::BagReducer(reduction, geometry.as_bags_of_updates(), source, {groups.members},
                        groups.bags, result, winners)
        .run();
  }

  template <class R>
  static void reduce_bags(const R& reducer, const GatherGeometry& geometry, const float* params,
                          const void* indices, float* result) {
    kernels::BagReducer(Reduction<R>{reducer}, geometry, params, {indices},
                        cpu::GivenBags(geometry, nullptr), result, nullptr)
        .run();
  }
};

// A weight of its own for each column of each lookup, in small integers.
struct Weights {
  static float of(int64_t lookup, int64_t column) {
    return static_cast<float>(lookup % 3 + column);
  }

  using Entry = int64_t;  // the lookup
  static constexpr bool kAreUniform = false;

  template <class V>
  struct Column {
    int64_t first;

    V operator()(V cells, Entry lookup) const {
      return cells * (kernels::lane_numbers<V>() + of(lookup, first));
    }
  };

  static const Entry* prepare(Range lookups, Entry* entries) {
    for (int64_t i = 0; i < lookups.size(); ++i) entries[i] = lookups.begin + i;
    return entries;
  }

  template <class V>
  static Column<V> column(int64_t first) {
    return {first};
  }
};

void weighted_bags_are_added_to_a_destination() {
  for (int i = 0; i < 150; ++i) {
    tests::random_bits.seed(++tests::case_number);
    tests::threads = tests::one_of({1, 2, 7});
    tests::IndexCase c(/*has_bags=*/true);
    c.g.starts_from_result = i % 2 == 0;
    const tests::Floats params = tests::random_cells(c.params_size);
    tests::Floats result = tests::random_cells(c.slices_size());
    std::vector<double> expected(result.size()), magnitudes(result.size(), 8);
    if (c.g.starts_from_result) expected.assign(result.begin(), result.end());

    const int64_t width = c.g.slice.count(), entry_size = c.g.outer.count() * c.g.bags * width;
    c.for_each_move([&](int64_t lookup, int64_t to, int64_t from) {
      const double term =
          params[from] * Weights::of(to / entry_size * c.g.lookups + lookup, to % width);
      expected[to] += term;
      magnitudes[to] += std::abs(term);
    });
    kernels::BagReducer(kernels::Summation<float>(), c.g, params.data(), {c.indices.data()},
                        cpu::GivenBags(c.g, nullptr), result.data(), nullptr, Weights())
        .run();
    for (size_t at = 0; at < result.size(); ++at)
      CHECK_THAT(std::abs(result[at] - expected[at]) <= 1e-5 * magnitudes[at]);
  }
}

int main() {
  using enum Strategy;
  std::vector pooling{direct, rows, staged, axes, runs, sliding};
  if (cpu::TORCH_OPS_ISA::repertoire_for<float, float>().has_tabled) pooling.push_back(tabled);
  tests::test_reducers<Cpu>(pooling, {sorted, sparse, unsorted});
  tests::run("weighted bags, added to a destination", weighted_bags_are_added_to_a_destination);
}

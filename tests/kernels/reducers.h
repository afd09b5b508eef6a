// Reducers that the library does not have, and checks that a device's strategies honour them.
// Between them they use all of the contract, so a strategy that skips any of it fails.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/reducers.h"
#include "core/strategy.h"
#include "tests/kernels/random.h"
#include "tests/support/check.h"

namespace tests {

inline constexpr float kModulus = 251;

// The least of the lifted cells, beside their checksum. No cell can stand in for padding, and a
// cell that is missed or taken twice shows. All its arithmetic is exact.
template <class DeviceMath>
struct Fingerprint {
  using Number = float;
  using Math = DeviceMath;

  struct Lift {
    float scale;

    template <class V>
    TORCH_OPS_INLINE Pair<V> operator()(V cell) const {
      return {cell + 1, cell * scale + 1};
    }
  };

  struct Finish {
    float weight;

    template <class V>
    TORCH_OPS_INLINE V operator()(Pair<V> total) const {
      return total.first * weight + total.second;
    }
    template <class V, class Divisors>
    TORCH_OPS_INLINE V operator()(Pair<V> total, Divisors divisor) const {
      return (*this)(total)-divisor;
    }
  };

  Lift lift;
  Finish finish;

  template <class V>
  TORCH_OPS_INLINE Pair<V> identity() const {
    return {Math::template constant<V>(kModulus), V{}};
  }
  template <class V>
  TORCH_OPS_INLINE Pair<V> merge(Pair<V> earlier, Pair<V> later) const {
    const V sum = earlier.second + later.second;
    return {later.first < earlier.first ? later.first : earlier.first,
            sum < kModulus ? sum : sum - kModulus};
  }
};

template <class Math>
struct CountingFingerprint : Fingerprint<Math> {
  using Divisor = float;
};

// Selects the cell that is nearest to a target, so the result is not the cell itself. A NaN wins.
template <class DeviceMath>
struct Nearest {
  using Number = float;
  using Math = DeviceMath;

  struct Distance {
    float target;

    template <class V>
    TORCH_OPS_INLINE V operator()(V cell) const {
      return (cell - target) * (cell - target);
    }
  };

  struct Negate {
    template <class V>
    TORCH_OPS_INLINE V operator()(V total) const {
      return 1 - total;
    }
  };

  Distance lift;
  Negate finish;

  template <class V>
  TORCH_OPS_INLINE V identity() const {
    return Math::template constant<V>(INFINITY);
  }
  template <class V>
  TORCH_OPS_INLINE auto keeps(V earlier, V later) const {
    return (earlier <= later) | (earlier != earlier);
  }
  template <class V>
  TORCH_OPS_INLINE V merge(V earlier, V later) const {
    return keeps(earlier, later) ? earlier : later;
  }
};

// What the concept has to refuse.
template <class Math>
struct ConceptChecks {
  struct NoIdentity : Sum<float, Math> {
    void identity() const;
  };
  struct NoFinish : Addition<float, Math> {
    Unchanged lift;
  };
  struct IgnoresItsDivisor : Sum<float, Math> {
    using Divisor = float;
  };
  struct SelectsPairs : Fingerprint<Math> {
    bool keeps(auto, auto) const;
  };
  struct CannotBeCarried : Sum<float, Math> {
    OneOf<Sum<float, Math>> merge(OneOf<Sum<float, Math>>, OneOf<Sum<float, Math>>) const;
  };
  struct FinishesAsAPair : Fingerprint<Math> {
    Unchanged finish;
  };

  static_assert(Reducer<Fingerprint<Math>> && Reducer<CountingFingerprint<Math>> &&
                Reducer<Nearest<Math>>);
  static_assert(!Reducer<NoIdentity> && !Reducer<NoFinish> && !Reducer<IgnoresItsDivisor>);
  static_assert(!Reducer<SelectsPairs> && !Reducer<CannotBeCarried> && !Reducer<FinishesAsAPair>);
};

// The expected results below are written out, and call none of the above.
inline constexpr float kScale = 7, kWeight = 256, kTarget = 6;

using Floats = std::vector<float>;

inline float fingerprint_of(const Floats& cells) {
  int64_t lowest = kModulus, sum = 0;
  for (const float cell : cells) {
    lowest = least(lowest, std::lround(cell) + 1);
    sum += std::lround(cell * kScale) + 1;
  }
  return static_cast<float>(lowest * std::lround(kWeight) + sum % std::lround(kModulus));
}

// The first NaN, or else the first of the nearest.
inline int64_t nearest_of(const Floats& cells) {
  const auto rank = [](float cell) { return std::isnan(cell) ? -1 : std::abs(cell - kTarget); };
  return std::ranges::min_element(cells, {}, rank) - cells.begin();
}

// No selection gives this, so it marks what was never written.
inline constexpr float kUnwritten = 2;

inline bool is_nearest(float result, const Floats& cells) {
  const float cell = cells.empty() ? INFINITY : cells[nearest_of(cells)];
  return std::isnan(cell) ? std::isnan(result) : result == 1 - std::pow(cell - kTarget, 2);
}

inline Floats random_cells(int64_t count) {
  Floats cells(count);
  for (float& cell : cells) cell = static_cast<float>(between(0, 15));
  return cells;
}

// Infinities tie with a selection's identity, and NaNs with each other.
inline Floats random_cells_with_specials(int64_t count) {
  Floats cells = random_cells(count);
  const int64_t infinities_in_100 = one_of({0, 0, 80, 100}), nans_in_100 = one_of({0, 0, 1, 30});
  for (float& cell : cells) {
    if (between(0, 99) < infinities_in_100) cell = INFINITY;
    if (between(0, 99) < nans_in_100) cell = NAN;
  }
  return cells;
}

struct Window {
  Floats cells;
  std::vector<int64_t> offsets;
  int64_t divisor = 0;
};

// The real cells under an element of the output, in row-major order.
inline Window window_at(const PoolGeometry& g, const Floats& input, int64_t element) {
  Window window;
  for (int64_t offset = 0; offset < g.window_cells(); ++offset) {
    int64_t at = element % g.channels, pitch = g.channels, pixel = element / g.channels,
            taps = offset;
    bool is_real = true, is_in_padding = true;
    for (int a = kPoolAxes - 1; a >= 0; --a) {
      const PoolAxis& axis = g.axes[a];
      const int64_t o = pixel % axis.output;
      const int64_t start =
          g.is_adaptive ? o * axis.input / axis.output : o * axis.stride - axis.pad_before;
      const int64_t position = start + taps % axis.kernel * axis.dilation;
      is_real = is_real && position >= 0 && position < axis.input &&
                (!g.is_adaptive || position * axis.output < (o + 1) * axis.input);
      is_in_padding = is_in_padding && position < axis.input + axis.pad_after;
      at += position * pitch;
      pitch *= axis.input;
      pixel /= axis.output;
      taps /= axis.kernel;
    }
    window.divisor += g.count_padding ? is_in_padding : is_real;
    if (!is_real) continue;
    window.cells.push_back(input[at + pixel * pitch]);
    window.offsets.push_back(offset);
  }
  if (g.divisor_override != 0) window.divisor = g.divisor_override;
  return window;
}

// Runs `one_case` with each strategy forced, until that has really run in enough of them.
template <class Case>
void force_in_turn(const std::vector<Strategy>& strategies, int enough, const Case& one_case) {
  for (const Strategy strategy : strategies) {
    for (int ran = 0; ran < enough; ++case_number) {
      CHECK_THAT(case_number < 1000 * enough);
      random_bits.seed(case_number);
      threads = one_of({1, 2, 7});
      const StrategyProbe probe(strategy);
      one_case();
      ran += probe.saw(strategy);
    }
  }
}

// Dense tables of one indexed axis, and int64 indices of which a few point nowhere.
struct IndexCase {
  GatherGeometry g = random_gather_geometry();
  std::vector<int64_t> indices;
  int64_t params_size;

  explicit IndexCase(bool has_bags) {
    g = g.dense_gather(g.index.axes.count(), g.lookups);
    params_size = g.tables() * g.index.bins() * g.slice.count();
    if (has_bags) g.bags = one_of({int64_t{1}, g.lookups % 7 == 0 ? g.lookups / 7 : g.lookups});
    indices.resize(g.batch.count() * g.lookups);
    for (int64_t& index : indices) index = between(-1, g.index.bins());
  }

  // Calls visit(lookup, address in the slices, address in params) for each element that moves.
  template <class Visit>
  void for_each_move(const Visit& visit) const {
    const int64_t width = g.slice.count(), size = g.index.bins();
    for (int64_t i = 0; i < g.tables() * g.lookups * width; ++i) {
      const int64_t table = i / width / g.lookups, lookup = i / width % g.lookups;
      const int64_t index = indices[table / g.outer.count() * g.lookups + lookup];
      const int64_t slice = table * g.slices() + lookup / (g.lookups / g.slices());
      if (index >= 0 && index < size)
        visit(lookup, slice * width + i % width, (table * size + index) * width + i % width);
    }
  }

  int64_t slices_size() const { return g.tables() * g.slices() * g.slice.count(); }
};

// Device has pool<kTracks>(), scatter(), scatter_selection() and reduce_bags(), to run the kernels.
template <class Device>
void test_reducers(const std::vector<Strategy>& pooling, const std::vector<Strategy>& scattering) {
  using Math = typename Device::Math;
  static_assert(sizeof(ConceptChecks<Math>) > 0);
  constexpr int kEnough = 50;
  const auto size_of = [](const PoolGeometry& g, int64_t pixels) {
    return g.planes * pixels * g.channels;
  };

  run("a reducer of two parts, with state and a divisor", [&] {
    force_in_turn(pooling, kEnough, [&] {
      const PoolGeometry g = any_pool_geometry();
      const Floats input = random_cells(size_of(g, g.input_pixels()));
      Floats output(size_of(g, g.output_pixels()), NAN);
      Device::template pool<false>(CountingFingerprint<Math>{{{kScale}, {kWeight}}}, g,
                                   input.data(), output.data(), nullptr);
      for (int64_t i = 0; i < std::ssize(output); ++i) {
        const Window window = window_at(g, input, i);
        CHECK_THAT(output[i] == fingerprint_of(window.cells) - static_cast<float>(window.divisor));
      }
    });
  });

  run("a selection, with and without offsets", [&] {
    force_in_turn(pooling, kEnough, [&] {
      const PoolGeometry g = any_pool_geometry();
      const Floats input = random_cells_with_specials(size_of(g, g.input_pixels()));
      Floats plain(size_of(g, g.output_pixels()), kUnwritten), tracked = plain;
      std::vector<int32_t> offsets(plain.size(), -1);
      const Nearest<Math> nearest{{kTarget}};
      Device::template pool<false>(nearest, g, input.data(), plain.data(), nullptr);
      Device::template pool<true>(nearest, g, input.data(), tracked.data(), offsets.data());
      for (int64_t i = 0; i < std::ssize(plain); ++i) {
        const Window window = window_at(g, input, i);
        CHECK_THAT(is_nearest(plain[i], window.cells) && is_nearest(tracked[i], window.cells));
        const int64_t offset =
            has_byte_offsets(g) ? reinterpret_cast<uint8_t*>(offsets.data())[i] : offsets[i];
        CHECK_THAT(offset == window.offsets[nearest_of(window.cells)]);
      }
    });
  });

  const Fingerprint<Math> fingerprint{{kScale}, {kWeight}};
  run("scattering a reducer of two parts", [&] {
    force_in_turn(scattering, 3 * kEnough, [&] {
      const IndexCase c(/*has_bags=*/between(0, 3) == 0);
      const Floats updates = random_cells(c.slices_size());
      Floats result(c.params_size, NAN);
      Device::scatter(fingerprint, c.g, updates.data(), c.indices.data(), result.data());
      std::vector<Floats> arrivals(result.size());
      c.for_each_move(
          [&](int64_t, int64_t from, int64_t to) { arrivals[to].push_back(updates[from]); });
      // A strategy may know that a bin is empty, and then gives it 0.
      for (size_t i = 0; i < result.size(); ++i)
        CHECK_THAT(result[i] == fingerprint_of(arrivals[i]) ||
                   (arrivals[i].empty() && result[i] == 0));
    });
  });

  run("scattering a selection", [&] {
    force_in_turn({Strategy::sorted}, 3 * kEnough, [&] {
      const IndexCase c(/*has_bags=*/false);
      const Floats updates = random_cells_with_specials(c.slices_size());
      Floats result(c.params_size, kUnwritten);
      std::vector<int64_t> winners(result.size(), -2);
      Device::scatter_selection(Nearest<Math>{{kTarget}}, c.g, updates.data(), c.indices.data(),
                                result.data(), winners.data());
      std::vector<Window> arrivals(result.size());
      c.for_each_move([&](int64_t lookup, int64_t from, int64_t to) {
        arrivals[to].cells.push_back(updates[from]);
        arrivals[to].offsets.push_back(lookup);
      });
      for (size_t i = 0; i < result.size(); ++i) {
        const auto& [cells, lookups, _] = arrivals[i];
        CHECK_THAT(cells.empty() ? result[i] == 0 : is_nearest(result[i], cells));
        CHECK_THAT(winners[i] == (cells.empty() ? -1 : lookups[nearest_of(cells)]));
      }
    });
  });

  run("bags, with a reducer of two parts", [&] {
    for (int i = 0; i < 3 * kEnough; ++i) {
      random_bits.seed(++case_number);
      threads = one_of({1, 2, 7});
      const IndexCase c(/*has_bags=*/true);
      const Floats params = random_cells(c.params_size);
      Floats result(c.slices_size(), NAN);
      Device::reduce_bags(fingerprint, c.g, params.data(), c.indices.data(), result.data());
      std::vector<Floats> bags(result.size());
      c.for_each_move([&](int64_t, int64_t to, int64_t from) { bags[to].push_back(params[from]); });
      // Every reducer of the library's gives 0 for an empty bag, and not every strategy asks.
      for (size_t at = 0; at < result.size(); ++at)
        CHECK_THAT(bags[at].empty() || result[at] == fingerprint_of(bags[at]));
    }
  });
}

}  // namespace tests

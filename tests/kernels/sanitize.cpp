// Runs seeded random cases through the CPU kernels, and compares the builds.
//
//     sanitize CASES [DIGESTS]
//
// The file DIGESTS gets a checksum of each exact result, to compare with another processor's.
#include <algorithm>
#include <list>

#include "tests/kernels/comparison.h"

namespace tests {
namespace {

void extreme_pool_case() {
  const PoolGeometry g = any_pool_geometry();
  const Element element = coin() ? any_float() : static_cast<Element>(between(0, 8));
  const int64_t inputs = g.planes * g.channels * g.input_pixels();
  const int64_t outputs = g.planes * g.channels * g.output_pixels();
  const int64_t offset_size = has_byte_offsets(g) ? 1 : 4;
  const Bytes input = values(inputs, element);
  const bool is_minimum = coin();
  Bytes output = compare("extreme_pool", {outputs, element}, [&](const Kernels& k, void* to) {
    k.extreme_pool(g, is_minimum, element, input.data(), to, nullptr);
  });
  Bytes offsets = compare("offsets", {outputs * offset_size}, [&](const Kernels& k, void* to) {
    k.extreme_pool(g, is_minimum, element, input.data(), output.data(), to);
  });
  if (between(0, 3) == 0)
    offsets = array_of(outputs, offset_size, [&] { return between(-9, g.window_cells() + 9); });
  compare("window_indices", {outputs * 8}, [&](const Kernels& k, void* to) {
    k.window_indices(g, offsets.data(), static_cast<int64_t*>(to));
  });
  if (element > Element::float64) return;
  compare("window_select", {outputs, element}, [&](const Kernels& k, void* to) {
    k.window_select(g, element, input.data(), offsets.data(), to);
  });
  compare("window_select_adjoint", {inputs, element}, [&](const Kernels& k, void* to) {
    k.window_select_adjoint(g, element, output.data(), offsets.data(), to);
  });
}

void avg_pool_case() {
  const PoolGeometry g = any_pool_geometry();
  const Element element = any_float();
  const int64_t inputs = g.planes * g.channels * g.input_pixels();
  const int64_t outputs = g.planes * g.channels * g.output_pixels();
  const Bytes input = values(inputs, element);
  const Bytes grad = values(outputs, element);
  const Bytes codes = random_bytes(inputs);
  const Element code = one_of<Element>({Element::uint8, Element::int8});
  const Requantization rule{one_of<float>({0.01f, 1.0f, 1e30f}),
                            static_cast<int32_t>(between(0, 127)), 9};
  compare("avg_pool", {outputs, element},
          [&](const Kernels& k, void* to) { k.avg_pool(g, element, input.data(), to); });
  compare("quantized_avg_pool", {outputs}, [&](const Kernels& k, void* to) {
    k.quantized_avg_pool(g, rule, code, codes.data(), to);
  });
  // Shares of a gradient are exact only if the divisor is a power of two.
  compare("avg_pool_adjoint", {inputs, element, /*is_exact=*/g.divisor_override != 0},
          [&](const Kernels& k, void* to) { k.avg_pool_adjoint(g, element, grad.data(), to); });
}

// A third of them have an index for each element.
GatherGeometry any_gather_geometry() {
  GatherGeometry g = random_gather_geometry();
  if (between(0, 2) != 0) return g;
  StridedAxes& moved = coin() ? g.slice : g.outer;
  g.index.columns = moved.count();
  g.lookups *= g.index.columns;
  moved = {};
  if (coin()) {  // as unpooling has them
    g.outer = g.slice = {};
    g.index = {.axes = {.rank = 1, .sizes = {g.index.axes.count()}}, .columns = g.index.columns};
  }
  return g;
}

Bytes random_indices(const GatherGeometry& g) {
  const int64_t size = greatest(g.index.axes.sizes[0], 1);
  const int64_t stray = one_of({0, 0, 2, size, INT64_MAX / 4});
  const int64_t last = coin() ? size - 1 : 0;
  const int64_t count = g.batch.count() * g.lookups * g.index.axes.rank;
  // Some are in order, perhaps only at first.
  const int64_t ordered = between(0, 3) == 0 ? one_of({count, between(0, count)}) : 0;
  int64_t done = 0;
  return array_of(count, bytes_of(g.index.type), [&] {
    return done < ordered ? done++ % g.lookups * size / g.lookups : between(-stray, last + stray);
  });
}

Element any_element(Statistic statistic) {
  if (statistic == Statistic::mean || coin()) return any_float();
  if (statistic == Statistic::sum) return one_of<Element>({Element::int32, Element::int64});
  return static_cast<Element>(between(0, 8));
}

// run(kernels, result, winners), with and without those.
void compare_reduction(const char* kernel, Statistic statistic, Result shape,
                       const std::function<void(const Kernels&, void*, int64_t*)>& run) {
  Bytes result = compare(kernel, shape, [&](const Kernels& k, void* to) { run(k, to, nullptr); });
  if (statistic < Statistic::max ||
      (shape.element > Element::float64 && shape.element != Element::int64))
    return;
  compare("winners", {shape.count * 8},
          [&](const Kernels& k, void* to) { run(k, result.data(), static_cast<int64_t*>(to)); });
}

void gather_case() {
  GatherGeometry g = any_gather_geometry();
  const Bytes indices = random_indices(g);
  const int64_t size = int64_t{1} << between(0, 4);
  const Bytes params = random_bytes(lay_out(g, coin()) * size);
  bool in_range = false;
  compare("gather", {g.tables() * g.lookups * g.slice.count() * size},
          [&](const Kernels& k, void* to) {
            in_range = k.gather(g, size, params.data(), indices.data(), to, /*checks=*/true, "");
          });
  if (indices.empty()) return;
  compare("check_indices", {8}, [&](const Kernels& k, void* to) {
    Bytes copy(indices.size());
    const int64_t count = std::ssize(indices) / bytes_of(g.index.type);
    const int64_t first_bad = k.check_indices(g.index, count, indices.data(), copy.data(), "");
    CHECK_THAT(in_range == (first_bad < 0));
    CHECK_THAT(copy == indices &&
               first_bad == k.check_indices(g.index, count, indices.data(), nullptr, ""));
    *static_cast<int64_t*>(to) = first_bad;
  });
}

void bags_case() {
  GatherGeometry g = random_gather_geometry();
  const Element type = g.index.type;
  g = g.dense_gather(g.index.axes.count(), g.lookups);
  g.index = {type, g.index.axes, coin(), coin()};
  const bool is_ragged = coin();
  g.bags = is_ragged ? between(1, 9)
                     : one_of({int64_t{1}, g.lookups % 7 == 0 ? g.lookups / 7 : g.lookups});
  std::vector<int64_t> bounds(g.batch.count() * (g.bags + 1));
  for (int64_t& bound : bounds) bound = between(-2, g.lookups + 2);
  if (coin()) std::ranges::sort(bounds);
  const int64_t* offsets = is_ragged ? bounds.data() : nullptr;
  if (coin()) bounds.front() = 0;
  compare("check_offsets", {8}, [&](const Kernels& k, void* to) {
    *static_cast<int64_t*>(to) =
        k.check_offsets({g.bags + 1, g.lookups}, g.batch.count(), bounds.data(), "");
  });

  if (g.lookups > 0) {
    const auto number = [&](const Kernels& k, void* to) {
      k.number_bags({g.bags + 1, g.lookups}, g.batch.count(), bounds.data(),
                    static_cast<int64_t*>(to));
    };
    compare("number_bags",
            {g.batch.count() * g.lookups, Element::int64, std::ranges::is_sorted(bounds)}, number);
  }

  const Bytes indices = random_indices(g);
  const auto statistic = static_cast<Statistic>(between(0, 3));
  const Element element = any_element(statistic);
  const int64_t params_size = lay_out(g, true), results = g.tables() * g.bags * g.slice.count();
  const Bytes params = values(params_size, element), grad = values(results, element);
  compare_reduction("gather_reduce", statistic, {results, element},
                    [&](const Kernels& k, void* to, int64_t* winners) {
                      k.gather_reduce(g, statistic, element, params.data(), indices.data(), offsets,
                                      to, winners);
                    });
  if (statistic != Statistic::sum) return;
  compare("scatter_sum", {params_size, element}, [&](const Kernels& k, void* to) {
    k.scatter_sum(g, element, grad.data(), indices.data(), offsets, to);
  });
}

void scatter_case() {
  GatherGeometry g = any_gather_geometry();
  const auto statistic = static_cast<Statistic>(between(0, 3));
  if (statistic == Statistic::sum && between(0, 19) == 0) g.lookups = 0;
  const Bytes indices = random_indices(g);
  const Element element = any_element(statistic == Statistic::mean ? Statistic::sum : statistic);
  g.mean_rounds_down = coin();
  const int64_t count = g.tables() * g.lookups * g.slice.count(), results = lay_out(g, true);
  const Bytes updates = values(count, element);
  if (statistic == Statistic::sum) {
    const Bytes start = values(results, element);
    if (g.tables() == 1 && g.index.columns == 1 && g.lookups > 0 && coin()) {
      GatherGeometry gapped = g;
      gapped.update_stride = g.slice.count() + between(1, 9);
      const Bytes rows = values((g.lookups - 1) * gapped.update_stride + g.slice.count(), element);
      compare("scatter_sum", {results, element}, [&](const Kernels& k, void* to) {
        k.scatter_sum(gapped, element, rows.data(), indices.data(), nullptr, to);
      });
    }
    compare("scatter_sum", {results, element}, [&, adds = coin()](const Kernels& k, void* to) {
      GatherGeometry own = g;
      own.starts_from_result = adds;
      if (adds) std::ranges::copy(start, static_cast<Bytes::value_type*>(to));
      k.scatter_sum(own, element, updates.data(), indices.data(), nullptr, to);
    });
  } else {
    // Strategies take a mean in different precisions.
    const bool is_exact = statistic != Statistic::mean || element >= Element::float64;
    compare_reduction("scatter_reduce", statistic, {results, element, is_exact},
                      [&](const Kernels& k, void* to, int64_t* winners) {
                        k.scatter_reduce(g, statistic, element, updates.data(), indices.data(), to,
                                         winners);
                      });
    if (element <= Element::float64 || element >= Element::int32) {
      const Bytes start = values(results, element);
      compare("scatter_reduce", {results, element, is_exact}, [&](const Kernels& k, void* to) {
        GatherGeometry own = g;
        own.starts_from_result = true;
        std::ranges::copy(start, static_cast<Bytes::value_type*>(to));
        std::vector<int64_t> winners(results);
        k.scatter_reduce(own, statistic, element, updates.data(), indices.data(), to,
                         statistic == Statistic::mean ? nullptr : winners.data());
      });
    }
  }

  if (g.lookups == 0) return;
  const int64_t size = int64_t{1} << between(0, 4);
  const Bytes words = random_bytes(count * size);
  const Bytes last = compare("scatter_last", {results * size}, [&](const Kernels& k, void* to) {
    k.scatter_last(g, size, words.data(), indices.data(), to, /*checks=*/false);
  });
  const Bytes held = random_bytes(results * size);
  compare("scatter_last", {results * size}, [&](const Kernels& k, void* to) {
    GatherGeometry own = g;
    own.starts_from_result = true;
    std::ranges::copy(held, static_cast<Bytes::value_type*>(to));
    k.scatter_last(own, size, words.data(), indices.data(), to, /*checks=*/false);
  });
  compare("scatter_last_adjoint", {count * size}, [&](const Kernels& k, void* to) {
    k.scatter_last_adjoint(g, size, last.data(), indices.data(), to);
  });
}

void products_case() {
  GatherGeometry g = any_gather_geometry();
  if (g.lookups == 0) return;
  const auto element = one_of<Element>({Element::float32, Element::float64, Element::int64});
  const int64_t count = g.tables() * g.lookups * g.slice.count(), results = lay_out(g, true);
  const Bytes indices = random_indices(g), factors = values(count, element),
              terms = values(count, element);
  Bytes totals = compare("multiply_in_order", {results, element}, [&](const Kernels& k, void* to) {
    k.multiply_in_order(g, element, {indices.data(), factors.data(), to});
  });
  if (element == Element::int64) return;
  Products products{.indices = indices.data(),
                    .factors = factors.data(),
                    .totals = totals.data(),
                    .terms = coin() ? terms.data() : nullptr,
                    .is_reversed = coin()};
  compare("multiply_in_order", {count, element}, [&](const Kernels& k, void* to) {
    products.met = to;
    k.multiply_in_order(g, element, products);
  });
  compare("multiply_others", {count, element}, [&](const Kernels& k, void* to) {
    k.multiply_others(g, element, factors.data(), indices.data(), to);
  });
}

void group_case() {
  GatherGeometry g{.index = {one_of<Element>({Element::int16, Element::int32, Element::int64}),
                             {.rank = 1, .sizes = {one_of({between(1, 9), between(1, 30000)})}},
                             coin(),
                             coin()},
                   .lookups = between(0, 40) == 0 ? between(20000, 70000) : between(1, 300)};
  g.batch.append(between(1, 2), 1);
  const Bytes indices = random_indices(g);
  const int64_t count = g.batch.count() * g.lookups;
  compare("group", {(count + g.batch.count() * (g.index.bins() + 1)) * 8},
          [&](const Kernels& k, void* to) {
            k.group(g, indices.data(), static_cast<int64_t*>(to),
                    static_cast<int64_t*>(to) + count);
          });
}

// Every array ends where its last row does, so a read beyond that is caught.
void edges_case() {
  const Element element = between(0, 4) == 0 ? Element::int64 : any_float();
  const int64_t targets = between(1, 5), bag_size = one_of({1, 3, between(1, 300)});
  Edges edges{.batch = between(1, 2),
              .count = targets * bag_size,
              .heads = one_of({1, 1, 2, between(1, 20)})};
  edges.width = one_of({1, between(1, 9), edges.heads < 3 ? near_a_vector_width() : 2});
  std::list<Bytes> arrays;
  const auto listed = [&](int64_t nodes) {
    const IndexRule rule{one_of<Element>({Element::int16, Element::int32, Element::int64}),
                         {.rank = 1, .sizes = {nodes}, .strides = {1}},
                         coin(),
                         coin()};
    return EdgeEnd{
        rule,
        arrays.emplace_back(random_indices({.index = rule, .lookups = edges.batch * edges.count}))
            .data()};
  };
  const auto rows_at = [&](const EdgeEnd& end, Element type) {
    const int64_t stride = edges.row_size() * between(0, 2),
                  step = end.nodes() * stride * between(0, 1);
    const int64_t span = (edges.batch - 1) * step + (end.nodes() - 1) * stride + edges.row_size();
    const auto winner = [&] { return between(-1, edges.count); };
    arrays.push_back(type == element ? values(span, type) : array_of(span, 8, winner));
    return Rows{arrays.back().data(), step, stride};
  };
  const int64_t weights = edges.batch * edges.count * edges.heads;
  const auto maybe = [&](int64_t count, Element type) -> const void* {
    return coin() ? arrays.emplace_back(values(count, type)).data() : nullptr;
  };
  edges.source = listed(between(1, 300));
  edges.target = listed(targets);
  std::vector<int64_t> bounds(edges.batch * (targets + 1));
  for (int64_t& bound : bounds) bound = between(-2, edges.count + 2);
  if (coin())
    edges.target = {{.axes = edges.target.rule.axes}, nullptr, coin() ? bounds.data() : nullptr};

  const auto statistic =
      one_of<Statistic>({Statistic::sum, Statistic::sum, Statistic::max, Statistic::min});
  if (statistic == Statistic::sum && element != Element::int64) {
    edges.scales =
        maybe(edges.batch * targets, element == Element::float64 ? element : Element::float32);
    edges.gate = static_cast<Gate>(between(0, 3));
    edges.gate_params = rows_at(edges.source, element);
    edges.gate_weights = maybe(weights, element);
    edges.gate_results =
        rows_at(edges.target, edges.gate == Gate::winners ? Element::int64 : element);
  }
  const Rows at_sources = rows_at(edges.source, element),
             at_targets = rows_at(edges.target, element);
  // The order of a dot product's sum depends on the width of a vector.
  if (edges.gate != Gate::softmax) {
    compare("dot_edges", {weights, element}, [&](const Kernels& k, void* to) {
      k.dot_edges(edges, element, at_sources, at_targets, to);
    });
  }
  edges.weights = maybe(weights, element);
  const bool is_reversed = statistic == Statistic::sum && coin();
  const int64_t results =
      edges.batch * (is_reversed ? edges.source : edges.target).nodes() * edges.row_size();
  compare_reduction("reduce_edges", statistic, {results, element},
                    [&](const Kernels& k, void* to, int64_t* winners) {
                      k.reduce_edges(edges, is_reversed, statistic, element,
                                     is_reversed ? at_targets : at_sources, to, winners);
                    });
}

void block_case() {
  BlockGeometry g;
  int64_t count = 0;
  const int64_t limit = between(0, 60) == 0 ? 200000 : 6000;
  do {
    g = {.batch = between(1, 2),
         .channels = one_of({1, 3, near_a_vector_width()}),
         .block_major = coin(),
         .channels_last = coin()};
    for (int64_t a = between(0, kBlockAxes - 1); a < kBlockAxes; ++a) {
      g.sizes[a] = one_of({between(1, 5), near_a_vector_width(), 20000});
      g.blocks[a] = one_of({1, 2, 2, 3, 4, 5, 8});
    }
    count = g.batch * g.channels * g.block_cells() * g.depth_pixels();
  } while (count > limit);
  const int64_t size = int64_t{1} << between(0, 4);
  const Bytes data = random_bytes(count * size);
  compare("depth_to_space", {count * size},
          [&](const Kernels& k, void* to) { k.depth_to_space(g, size, data.data(), to); });
  compare("space_to_depth", {count * size},
          [&](const Kernels& k, void* to) { k.space_to_depth(g, size, data.data(), to); });
}

}  // namespace

}  // namespace tests

int main(int argc, char** argv) {
  using namespace tests;
  const int64_t cases = argc > 1 ? std::atoll(argv[1]) : 20000;
  if (argc > 2) CHECK_THAT((digests = std::fopen(argv[2], "w")) != nullptr);
  for (case_number = 0; case_number < cases; ++case_number) {
    random_bits.seed(case_number);
    one_of<void (*)()>({extreme_pool_case, extreme_pool_case, avg_pool_case, avg_pool_case,
                        gather_case, bags_case, scatter_case, products_case, group_case, edges_case,
                        block_case})();
  }
  if (!every_kernel_ran() || !every_strategy_ran()) return 1;
  std::printf("%ld cases passed on each of %zu builds, and every strategy ran.\n", cases,
              runnable_builds().size());
}

// Runs a kernel on every build that this processor can run. Each gets its own number of threads,
// its own garbage in the result and often a forced strategy, and all must give the same bytes: that
// also finds an element that was never written.
#pragma once

#include <cinttypes>
#include <cstdio>
#include <map>
#include <set>
#include <string>

#include "core/strategy.h"
#include "cpu/runtime/builds.h"
#include "tests/kernels/arrays.h"
#include "tests/support/check.h"

namespace tests {

using enum Strategy;

inline const std::vector<Strategy> kForward{direct, rows, staged, axes, runs, sliding, tabled};
inline const std::vector<Strategy> kPermutations{copied, zipped, tabled};
inline const std::map<std::string, std::vector<Strategy>> kStrategies{
    {"extreme_pool", kForward},
    {"offsets", kForward},
    {"avg_pool", kForward},
    {"quantized_avg_pool", kForward},
    {"window_indices", {}},
    {"window_select", {}},
    {"window_select_adjoint", {direct, rows, staged, scatter}},
    {"avg_pool_adjoint", {direct, scatter, global, staged, axes, tabled}},
    {"check_indices", {}},
    {"check_offsets", {}},
    {"gather", {plain, streamed, strided}},
    {"scatter_sum", {sorted, sparse, unsorted}},
    {"gather_reduce", {}},
    {"scatter_reduce", {sorted, sparse, unsorted, direct, packed}},
    {"multiply_in_order", {}},
    {"multiply_others", {}},
    {"number_bags", {}},
    {"scatter_last", {elements, owners, sparse, unsorted}},
    {"scatter_last_adjoint", {elements, owners, sparse}},
    {"group", {sorted, sparse}},
    {"reduce_edges", {sorted, sparse}},
    {"dot_edges", {}},
    {"winners", {}},
    {"depth_to_space", kPermutations},
    {"space_to_depth", kPermutations},
};

inline std::FILE* digests = nullptr;
inline std::set<std::string> kernels_run;
// By build and kernel.
inline std::map<std::pair<std::string, std::string>, std::set<Strategy>> strategies_run;

// There are at least two to compare, if only the same one twice.
inline std::vector<cpu::Build> runnable_builds() {
  std::vector<cpu::Build> builds;
  for (const cpu::Build& build : cpu::builds()) {
#ifdef __x86_64__
    if (build.vector_bytes == 32 && !__builtin_cpu_supports("avx2")) continue;
    if (build.vector_bytes == 64 && !__builtin_cpu_supports("avx512bw")) continue;
#endif
    builds.push_back(build);
  }
  if (builds.size() == 1) builds.push_back(builds[0]);
  return builds;
}

struct Result {
  int64_t count;
  Element element = Element::uint8;
  bool is_exact = true;
};

inline Bytes compare(const char* kernel, Result shape,
                     const std::function<void(const Kernels&, void*)>& run) {
  static const std::vector<cpu::Build> builds = runnable_builds();
  const std::vector<Strategy>& strategies = kStrategies.at(kernel);
  kernels_run.insert(kernel);
  const std::mt19937_64 cases_bits = random_bits;  // which must not depend on the number of builds
  Bytes first;
  for (size_t i = 0; i < builds.size(); ++i) {
    threads = one_of({1, 2, 3, 7, 64});
    const bool forces = !strategies.empty() && coin();
    const StrategyProbe probe(
        forces ? std::optional(strategies[between(0, std::ssize(strategies) - 1)]) : std::nullopt);
    Bytes result(shape.count * bytes_of(shape.element), static_cast<uint8_t>(0x51 + i));
    run(builds[i].kernels, result.data());
    for (const Strategy strategy : strategies) {
      if (probe.saw(strategy)) strategies_run[{builds[i].name, kernel}].insert(strategy);
    }
    unify_nans(result, shape.element);
    if (i == 0) first = result;
    if (shape.is_exact && result != first) {
      std::printf("case %ld: %s differs between %s and %s\n", case_number, kernel, builds[0].name,
                  builds[i].name);
      std::exit(1);
    }
  }
  random_bits = cases_bits;
  random_bits.discard(1);
  if (digests != nullptr && shape.is_exact) {
    uint64_t digest = 0;
    for (const uint8_t byte : first) digest = (digest ^ byte) * 0x100000001b3 + 1;
    std::fprintf(digests, "case %ld: %s %016" PRIx64 "\n", case_number, kernel, digest);
  }
  return first;
}

inline bool is_built(Strategy strategy, const std::string& kernel,
                     [[maybe_unused]] const cpu::Build& build) {
  if ((strategy == sliding || strategy == tabled) && kernel == "quantized_avg_pool") return false;
#ifdef __x86_64__
  if (strategy == tabled && kStrategies.at(kernel) != kPermutations)
    return build.vector_bytes >= 32;
  if (strategy == rows && kernel == "quantized_avg_pool") return build.vector_bytes >= 32;
#endif
  return true;
}

inline bool every_kernel_ran() {
  bool all_ran = true;
#define KERNEL_NAME(kernel) #kernel,
  for (const char* kernel : {TORCH_OPS_FOR_EACH_KERNEL(KERNEL_NAME)}) {
    if (kernels_run.contains(kernel)) continue;
    std::printf("no case runs %s\n", kernel);
    all_ran = false;
  }
  return all_ran;
}

inline bool every_strategy_ran() {
  bool all_ran = true;
  for (const cpu::Build& build : runnable_builds()) {
    for (const auto& [kernel, strategies] : kStrategies) {
      for (const Strategy strategy : strategies) {
        if (!is_built(strategy, kernel, build) ||
            strategies_run[{build.name, kernel}].contains(strategy))
          continue;
        std::printf("%s never ran %s on %s\n", kernel.c_str(),
                    kStrategyNames[static_cast<int>(strategy)].data(), build.name);
        all_ran = false;
      }
    }
  }
  return all_ran;
}

}  // namespace tests

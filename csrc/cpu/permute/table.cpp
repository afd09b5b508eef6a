#include "cpu/permute/table.h"

#include <algorithm>

namespace torch_ops::cpu {
namespace {

MoveLoops sorted_by(MoveLoops nest, int64_t MoveLoops::Loop::* step) {
  std::ranges::sort(std::span(nest.loops).first(least(nest.rank, MoveLoops::kMost)), {}, step);
  return nest;
}

// A count near `wanted`, which divides `all` if any does.
int64_t part_of(int64_t all, int64_t wanted) {
  if (all <= 3 * wanted) return all;
  for (int64_t part = wanted; part <= 2 * wanted + 1; ++part) {
    if (all % part == 0) return part;
  }
  return wanted;
}

}  // namespace

MoveWalk::MoveWalk(const MoveLoops& nest, int64_t first) : nest_(nest) {
  for (int i = 0; i < nest.rank; first /= nest.loops[i++].count) {
    counters_[i] = first % nest.loops[i].count;
    place.from += counters_[i] * nest.loops[i].from_step;
    place.to += counters_[i] * nest.loops[i].to_step;
  }
}

// A unit is a run of the space form. A small job gets small ones, since its table is used less.
UnitParts cut_into_units(const Rearrangement& job) {
  constexpr int64_t kUnitBytes = 2048, kFewestUnits = 256, kFewestElements = 64;
  MoveLoops all;
  for (const Loop& loop : {job.batch, job.channel, job.pixel[0], job.pixel[1], job.pixel[2],
                           job.block[0], job.block[1], job.block[2]})
    all.add({loop.count, job.from_step(loop), job.to_step(loop)});
  all = sorted_by(all, job.to_space ? &MoveLoops::Loop::to_step : &MoveLoops::Loop::from_step);
  const int64_t wanted =
      std::clamp(all.count / kFewestUnits, kFewestElements, kUnitBytes / job.element_bytes);

  Units most, rest;
  bool is_cut = false;
  for (const auto& [count, from_step, to_step] : std::span(all.loops, all.rank)) {
    const int64_t part = is_cut || most.within.count > wanted
                             ? 1
                             : part_of(count, greatest(wanted / most.within.count, 1));
    const int64_t parts = count / part;
    if (!is_cut && part < count) {
      is_cut = true;
      rest = {most.within, {}, {parts * part * from_step, parts * part * to_step}};
      rest.within.add({count % part, from_step, to_step});
    } else {
      rest.between.add({parts, from_step, to_step});
    }
    most.within.add({part, from_step, to_step});
    most.between.add({parts, part * from_step, part * to_step});
  }
  if (!is_cut) rest.within.count = 0;
  return {most, rest};
}

MoveTable::MoveTable(const MoveLoops& unit, int64_t lanes)
    : shuffles(lanes, /*spacing=*/0, MoveWalk(unit, unit.count - 1).place.from + 1 - lanes) {
  MoveWalk walk(sorted_by(unit, &MoveLoops::Loop::to_step), 0);
  ShufflePlan::Sources sources[ShufflePlan::kMostLanes];
  const MoveLoops::Place& place = walk.place;
  for (int64_t left = unit.count; left > 0;) {
    Vector vector{place.to, 0};
    for (; left > 0 && vector.lanes < lanes && place.to == vector.to + vector.lanes; --left) {
      sources[vector.lanes++] = {place.from, 1};
      walk.advance();
    }
    shuffles.add_vector(std::span(sources, vector.lanes));
    vectors.push_back(vector);
  }
  const MoveLoops as_read = sorted_by(unit, &MoveLoops::Loop::from_step);
  for (int64_t i = 0; Vector& vector : vectors)
    vector.prefetched = MoveWalk(as_read, i++ * unit.count / std::ssize(vectors)).place.from;
}

// Out of line, as ShufflePlan's is.
MoveTable::~MoveTable() = default;

}  // namespace torch_ops::cpu

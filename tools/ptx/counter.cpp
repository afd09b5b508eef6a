#include "counter.h"

#include <algorithm>

namespace ptx {
namespace {

// In cycles, on an H100.
constexpr float kArithmeticLatency = 5, kLatencyOfAPart = 3, kBranchLatency = 10;
constexpr float kCacheLatency = 33, kDramLatency = 700, kIssueInterval = 2;

constexpr int kSectorBytes = 32, kSectorsInALine = 4, kBanks = 32, kBankBytes = 4;

// The distinct addresses of an access, in order.
class Distinct {
 public:
  explicit Distinct(const Access& access) {
    auto* end = addresses_.data();
    for_each_lane(access.lanes, [&](int lane) { *end++ = access.addresses[lane]; });
    std::sort(addresses_.data(), end);
    size_ = std::unique(addresses_.data(), end) - addresses_.data();
  }

  std::span<const uint64_t> all() const { return {addresses_.data(), size_}; }

 private:
  Lanes addresses_;
  size_t size_;
};

}  // namespace

Counter::Counter(const Program& program, int block_warps)
    : registers_(program.registers), warps_(block_warps) {
  for (const Instruction& instruction : program.instructions)
    counts_.program_cost += instruction.cost;
}

void Counter::begin_block() {
  for (Timeline& warp : warps_) {
    warp = {.serial = ++serials_, .ready = std::move(warp.ready)};
    warp.ready.assign(registers_, 0);
  }
}

void Counter::end_block() {
  for (const Timeline& warp : warps_) {
    counts_.warps += 1;
    counts_.cycles += warp.clock;
    counts_.longest_warp = std::max<double>(counts_.longest_warp, warp.clock);
  }
}

// A load is taken to hit the cache only if the same warp was the last to touch all its sectors.
void Counter::access_global(const Access& access) {
  const Distinct addresses(access);
  latency_ = kCacheLatency;
  uint64_t previous = UINT64_MAX;
  for (const uint64_t address : addresses.all()) {
    counts_.global_bytes += access.bytes;
    // Its allocator aligns less than a GPU's does, so lines are counted from the buffer's start.
    const Region& region = global_memory().find(address, access.bytes);
    const uint64_t sector = address / kSectorBytes - region.begin / kSectorBytes / 2 * 2;
    if (sector == previous) continue;
    counts_.sectors += 1;
    counts_.lines += sector / kSectorsInALine != previous / kSectorsInALine;
    previous = sector;

    auto found = traffic_.find(&region);
    if (found == traffic_.end())
      found = traffic_.emplace(&region, Zeroed<uint32_t>(region.bytes / kSectorBytes + 4)).first;
    auto& [visitors, dram_bytes] = found->second;
    if (visitors[sector] == 0 && visitors[sector ^ 1] == 0) dram_bytes += 2 * kSectorBytes;
    if (std::exchange(visitors[sector], warp_->serial) != warp_->serial) latency_ = kDramLatency;
  }
}

void Counter::access_shared(const Access& access) {
  const Distinct addresses(access);
  std::array<int, kBanks> words_in_bank{};
  int words = 0;
  for (uint64_t next = 0; const uint64_t address : addresses.all()) {
    next = std::max(next, address / kBankBytes);
    for (; next * kBankBytes < address + access.bytes; ++next, ++words)
      ++words_in_bank[next % kBanks];
  }
  const int passes = std::ranges::max(words_in_bank);
  counts_.bank_passes += passes;
  counts_.conflicts += passes - (words + kBanks - 1) / kBanks;
  latency_ = kCacheLatency;
}

void Counter::retire(const Instruction& instruction) {
  Timeline& warp = *warp_;
  const int cost = instruction.cost;
  counts_.instructions += cost;
  warp.issued += cost;

  float start = warp.clock;
  for (const Register source : instruction.reads) start = std::max(start, warp.ready[source]);
  const float latency = std::max(std::exchange(latency_, 0), kArithmeticLatency);
  const float end = cost == 0 ? start : start + latency + kLatencyOfAPart * (cost - 1);
  for (const Register target : instruction.writes) warp.ready[target] = end;
  if (cost > 0) warp.latest_start = std::max(warp.latest_start, start);

  if (instruction.flow == Flow::next || instruction.flow == Flow::collective) return;
  const float issued_by = warp.clock + kIssueInterval * std::exchange(warp.issued, 0);
  warp.clock = std::max(warp.latest_start, issued_by) + kBranchLatency;
}

void Counter::release_barrier() {
  const float last = std::ranges::max_element(warps_, {}, &Timeline::clock)->clock;
  for (Timeline& warp : warps_) warp.clock = last;
}

Counts Counter::total(double scale) const {
  Counts counts = counts_;
#define PTX_SCALE(name) counts.name *= scale;
  PTX_FOR_EACH_COUNT(PTX_SCALE)
#undef PTX_SCALE
  // The rest of a grid may touch what its sample did.
  for (const auto& [region, traffic] : traffic_)
    counts.dram_bytes += std::min<double>(traffic.dram_bytes * scale, region->bytes);
  return counts;
}

}  // namespace ptx

#include "global_memory.h"

#include <algorithm>
#include <cstring>

namespace ptx {
namespace {

[[noreturn]] void fail(const std::string& what, const Region& region, uint64_t address) {
  throw Fault(what + " at byte " + std::to_string(static_cast<int64_t>(address - region.begin)) +
              " of " + region.name + ", which has " + std::to_string(region.bytes));
}

}  // namespace

GlobalMemory& global_memory() {
  static GlobalMemory memory;
  return memory;
}

Buffer::Buffer(std::string name, Role role, const void* data, int64_t bytes) {
  global_memory().regions.emplace_back(this, std::move(name), role,
                                       reinterpret_cast<uint64_t>(data), bytes);
}

Buffer::~Buffer() {
  global_memory().release(this);
}

void check_outputs() {
  for (const Region& region : global_memory().regions) {
    if (region.role != Role::output || region.bytes == 0 || settings.sampled_blocks != 0) continue;
    const uint8_t* const writers = &region.writers[0];
    if (const auto* gap = static_cast<const uint8_t*>(std::memchr(writers, 0, region.bytes)))
      fail("output never written", region, region.begin + (gap - writers));
  }
}

void GlobalMemory::release(const Buffer* owner) {
  regions.remove_if([&](const Region& region) { return region.owner == owner; });
  latest_ = nullptr;
  if (regions.empty()) stamp_ = 0;
}

Region& GlobalMemory::find(uint64_t address, uint64_t bytes) {
  if (latest_ != nullptr && latest_->holds(address, bytes)) return *latest_;
  for (Region& region : regions) {
    if (region.holds(address, bytes)) return *(latest_ = &region);
  }
  if (regions.empty()) throw Fault("out-of-bounds access, with no buffer at all");
  const auto distance = [&](const Region& region) {
    return std::min(region.begin - address, address + bytes - (region.begin + region.bytes));
  };
  fail("out-of-bounds access", *std::ranges::min_element(regions, {}, distance), address);
}

bool GlobalMemory::reach(Use use, uint64_t address, uint64_t bytes, uint32_t used_bytes) {
  const Region& region = find(address, bytes);
  const bool writes = use == Use::write || use == Use::atomic;
  if (region.role == Role::input) {
    if (writes) fail("write to an input", region, address);
    return false;
  }
  const std::span writers(&region.writers[address - region.begin], bytes);
  if (use != Use::write && settings.sampled_blocks == 0) {
    for (const uint8_t writer : writers) {
      used_bytes = std::rotr(used_bytes, 1);
      if (writer == 0 && used_bytes >> 31) fail("read of unwritten global memory", region, address);
      if (use == Use::read_only && writer == stamp_)
        fail("read-only load of what this launch wrote", region, address);
    }
  }
  const bool rewrites =
      region.role == Role::output && writers.front() == stamp_ && writers.back() == stamp_;
  if (writes) std::ranges::fill(writers, stamp_);
  return rewrites;
}

Pointers GlobalMemory::reach(const Access& access) {
  Pointers pointers;
  for_each_lane(access.lanes, [&](int lane) {
    const bool rewrites =
        reach(access.use, access.addresses[lane], access.bytes, access.used_bytes);
    pointers.rewrites |= Mask{rewrites} << lane;
    pointers[lane] = reinterpret_cast<std::byte*>(access.addresses[lane]);
  });
  return pointers;
}

}  // namespace ptx

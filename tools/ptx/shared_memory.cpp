#include "shared_memory.h"

#include "ptx.h"

namespace ptx {
namespace {

[[noreturn]] void fail(const std::string& what, uint64_t address) {
  const bool is_dynamic = address >= SharedMemory::kDynamicStart;
  const auto byte = static_cast<int32_t>(address - (is_dynamic ? SharedMemory::kDynamicStart : 0));
  throw Fault(what + " at byte " + std::to_string(byte));
}

}  // namespace

SharedMemory::SharedMemory(int static_bytes, int dynamic_bytes, int grain)
    : static_bytes_(static_bytes),
      dynamic_bytes_(dynamic_bytes),
      grain_bits_(std::countr_zero(static_cast<unsigned>(grain))),
      dynamic_offset_((static_bytes + 15) / 16 * 16),
      data_((dynamic_offset_ + dynamic_bytes) / sizeof(Lanes) + 1),
      shadows_((dynamic_offset_ + dynamic_bytes) / grain + 1) {}

void SharedMemory::begin_block() {
  synchronize_block();
  block_start_ = now_;
}

bool SharedMemory::are_concurrent(const Visitors& visitors, int warp, int lane) const {
  if (visitors.time < block_barrier_) return false;
  return visitors.warp != warp || (visitors.lane != lane && visitors.time >= warp_barriers_[warp]);
}

void SharedMemory::join(Visitors& visitors, int warp, int lane) const {
  if (!are_concurrent(visitors, warp, lane)) {
    visitors = {now_, static_cast<int8_t>(warp), static_cast<int8_t>(lane)};
  } else {
    visitors = {now_, visitors.warp == warp ? visitors.warp : Visitors::kSeveral,
                Visitors::kSeveral};
  }
}

void SharedMemory::check(Shadow& shadow, Use use, int warp, int lane, uint64_t address) const {
  const auto meets = [&](const Visitors& visitors) { return are_concurrent(visitors, warp, lane); };
  if (meets(shadow.writers) || (use != Use::read && meets(shadow.readers)) ||
      (use != Use::atomic && meets(shadow.atomics)))
    fail("shared-memory race", address);
  if ((use == Use::read || use == Use::atomic) && shadow.written < block_start_)
    fail("read of unwritten shared memory", address);
  join(use == Use::read     ? shadow.readers
       : use == Use::atomic ? shadow.atomics
                            : shadow.writers,
       warp, lane);
  if (use == Use::write) shadow.written = now_;
}

Pointers SharedMemory::reach(int warp, const Access& access) {
  Pointers pointers;
  for_each_lane(access.lanes, [&](int lane) {
    const uint64_t address = access.addresses[lane];
    const bool is_dynamic = address >= kDynamicStart;
    if (address + access.bytes > (is_dynamic ? kDynamicStart + dynamic_bytes_ : static_bytes_))
      fail("out-of-bounds access to shared memory", address);
    const uint64_t first = is_dynamic ? address - kDynamicStart + dynamic_offset_ : address;
    for (int byte = 0, grain = 1 << grain_bits_; byte < access.bytes; byte += grain) {
      if (access.used_bytes >> byte & ((1u << grain) - 1))
        check(shadows_[(first + byte) >> grain_bits_], access.use, warp, lane, address);
    }
    pointers[lane] = reinterpret_cast<std::byte*>(data_.data()) + first;
  });
  return pointers;
}

}  // namespace ptx

// Global memory is the host's own, where a Buffer allows it.
#pragma once

#include <cstdlib>
#include <list>
#include <memory>

#include "access.h"
#include "ptx.h"

namespace ptx {

// Its pages cost nothing until they are touched, which a sample of a large grid mostly does not do.
template <class T>
class Zeroed {
 public:
  explicit Zeroed(size_t count)
      : data_(static_cast<T*>(std::calloc(count, sizeof(T))), std::free) {}
  T& operator[](size_t i) const { return data_.get()[i]; }

 private:
  std::unique_ptr<T, void (*)(void*)> data_;
};

struct Region {
  const Buffer* owner;
  std::string name;
  Role role;
  uint64_t begin, bytes;
  // For each byte, 0 or the stamp of the launch that last wrote it.
  Zeroed<uint8_t> writers{role == Role::input ? 0 : bytes};

  bool holds(uint64_t address, uint64_t count) const {
    return address - begin < bytes && count <= bytes - (address - begin);
  }
};

class GlobalMemory {
 public:
  std::list<Region> regions;

  // Stamps recur only after 255 launches, and start again once there are no buffers.
  void begin_launch() { stamp_ = stamp_ % UINT8_MAX + 1; }
  void release(const Buffer* owner);

  Region& find(uint64_t address, uint64_t bytes);
  // Checks an access, and returns whether it belongs among Pointers::rewrites.
  bool reach(Use use, uint64_t address, uint64_t bytes, uint32_t used_bytes = ~0u);
  Pointers reach(const Access& access);

 private:
  uint8_t stamp_ = 0;
  Region* latest_ = nullptr;
};

GlobalMemory& global_memory();

}  // namespace ptx

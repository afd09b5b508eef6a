// Loads, stores and atomics, after the PTX manual.
#include <algorithm>

#include "../counter.h"
#include "../global_memory.h"
#include "../shared_memory.h"
#include "lanewise.h"

namespace ptx {
namespace {

enum class Space { global, shared, parameter };

Space take_space(Decoder& d) {
  const auto space = d.take_one_of({"global", "shared", "param"});
  if (!space) d.refuse();
  return static_cast<Space>(*space);
}

Lanes addresses_in(Space space, const Warp& warp, Decoder::Address address) {
  const uint64_t mask = space == Space::global ? UINT64_MAX : UINT32_MAX;
  Lanes addresses = warp[address.base];
  for (uint64_t& each : addresses) each = (each + address.offset) & mask;
  return addresses;
}

// Checks and counts an access, and says where each lane's bytes are.
Pointers reach(Space space, Warp& warp, const Access& access) {
  for_each_lane(access.lanes, [&](int lane) {
    if ((access.addresses[lane] & (access.bytes - 1)) != 0)
      throw Fault("misaligned access of " + std::to_string(access.bytes) + " bytes");
  });
  Block& block = *warp.block;
  if (space == Space::global) {
    const Pointers pointers = global_memory().reach(access);
    if (block.counter) block.counter->access_global(access);
    return pointers;
  }
  if (space == Space::shared) {
    if (block.counter) block.counter->access_shared(access);
    return block.shared.reach(warp.number, access);
  }
  Pointers pointers;
  for_each_lane(access.lanes, [&](int lane) {
    if (access.addresses[lane] + access.bytes > block.parameters.size())
      throw Fault("out-of-bounds access to the parameters");
    pointers[lane] = const_cast<std::byte*>(&block.parameters[access.addresses[lane]]);
  });
  return pointers;
}

template <class Visit>
bool with_element(const Decoder& d, Type type, const Visit& visit) {
  if (type.bytes == 1) return type.kind == Type::signed_ ? visit(int8_t{}) : visit(uint8_t{});
  return with_integer(d, type.is_real() ? Type{Type::bits, type.bytes} : type, visit);
}

void note_shared_store(Decoder& d, Space space, int bytes) {
  int& narrowest = d.program.narrowest_shared_store;
  if (space == Space::shared) narrowest = std::min(narrowest, bytes);
}

template <class T>
bool load(Decoder& d, Space space, int count) {
  std::vector<Register> targets;
  for (int part = 0; part < count; ++part) targets.push_back(d.target(0, part));
  const Decoder::Address address = d.address(1);
  const Use use = d.take("nc") ? Use::read_only : Use::read;
  if (space == Space::parameter && address.is_constant) d.instruction.cost = 0;  // an operand
  d.instruction.run = [=, used = d.used_bytes()](Warp& warp, Mask lanes) {
    // A constant address is the same in every lane.
    const Mask readers = address.is_constant && space == Space::parameter ? 1 : lanes;
    const Pointers from =
        reach(space, warp,
              {use, readers, addresses_in(space, warp, address), count * int{sizeof(T)}, used});
    for (int part = 0; part < count; ++part) {
      Lanes& values = warp[targets[part]];
      for_each_lane(lanes, [&](int lane) {
        values[lane] = to_bits(reinterpret_cast<const T*>(from[readers == 1 ? 0 : lane])[part]);
      });
    }
  };
  return true;
}

template <class T>
bool store(Decoder& d, Space space, int count) {
  std::vector<Register> sources;
  for (int part = 0; part < count; ++part) sources.push_back(d.source(1, part));
  const int bytes = count * int{sizeof(T)};
  note_shared_store(d, space, bytes);
  d.instruction.run = [=, address = d.address(0)](Warp& warp, Mask lanes) {
    const Pointers to =
        reach(space, warp, {Use::write, lanes, addresses_in(space, warp, address), bytes});
    for_each_lane(lanes, [&](int lane) {
      for (int part = 0; part < count; ++part) {
        const T value = from_bits<T>(warp[sources[part]][lane]);
        const T old = std::exchange(reinterpret_cast<T*>(to[lane])[part], value);
        if ((to.rewrites >> lane & 1) && old != value)
          throw Fault("two stores to an output disagree");
      }
    });
  };
  return true;
}

// Integers only, so a floating-point atomic is refused.
template <class T>
bool update(Decoder& d, Space space) {
  const auto operation = d.take_one_of({"add", "min", "max", "or", "exch"});
  if (!operation) d.refuse();
  const auto apply = [operation = *operation](T old, T value) {
    const T results[] = {T(uint64_t(old) + value), std::min(old, value), std::max(old, value),
                         T(old | value), value};
    return results[operation];
  };
  const bool returns = d.name() == "atom";
  const Register target = returns ? d.target(0) : Instruction::kNone;
  note_shared_store(d, space, sizeof(T));
  d.instruction.run = [=, address = d.address(returns), source = d.source(returns + 1)](
                          Warp& warp, Mask lanes) {
    const Pointers at =
        reach(space, warp, {Use::atomic, lanes, addresses_in(space, warp, address), sizeof(T)});
    for_each_lane(lanes, [&](int lane) {
      T& cell = *reinterpret_cast<T*>(at[lane]);
      const T old = std::exchange(cell, apply(cell, from_bits<T>(warp[source][lane])));
      if (returns) warp[target][lane] = to_bits(old);
    });
  };
  return true;
}

}  // namespace

bool decode_memory(Decoder& decoder) {
  const std::string& name = decoder.name();
  // Memory is sequentially consistent here.
  if (name == "membar") return decoder.take_one_of({"cta", "gl", "sys"}).has_value();
  const bool is_atomic = name == "atom" || name == "red";
  if (name != "ld" && name != "st" && !is_atomic) return false;

  const Space space = take_space(decoder);
  const Type type = decoder.take_type();
  if (space == Space::parameter && name != "ld") decoder.refuse();
  if (is_atomic)
    return with_integer(decoder, type, [&]<class T>(T) { return update<T>(decoder, space); });
  decoder.take("volatile");
  const int count = decoder.take("v2") ? 2 : decoder.take("v4") ? 4 : 1;
  return with_element(decoder, type, [&]<class T>(T) {
    return name == "ld" ? load<T>(decoder, space, count) : store<T>(decoder, space, count);
  });
}

}  // namespace ptx

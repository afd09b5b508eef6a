// Calls of printf and of a failed assertion. A call's parameters are registers here. Local memory
// serves only to hold printf's values, so no kernel can load from it.
#include <cstdio>
#include <cstring>

#include "../decoder.h"
#include "../ptx.h"

namespace ptx {
namespace {

std::byte* locals_of(Warp& warp, int lane) {
  return &warp.locals[warp.locals.size() / kLanes * lane];
}

const char* as_text(uint64_t address) {
  return reinterpret_cast<const char*>(address);
}

// It knows %s and %lld.
std::string formatted(std::string_view format, const uint64_t* values) {
  std::string text;
  while (!format.empty()) {
    if (format.starts_with("%s")) {
      text += as_text(*values++);
      format.remove_prefix(2);
    } else if (format.starts_with("%lld")) {
      text += std::to_string(static_cast<int64_t>(*values++));
      format.remove_prefix(4);
    } else if (format[0] == '%') {
      throw Fault("unknown instruction: a conversion of printf's");
    } else {
      text += format[0];
      format.remove_prefix(1);
    }
  }
  return text;
}

bool call(Decoder& d) {
  d.take("uni");
  const int arguments = d.operand_count() - 1;
  const std::string& function = d.operand(arguments - 1)[0];
  if (function == "vprintf") {
    d.instruction.run = [format = d.source(arguments, 0), values = d.source(arguments, 1)](
                            Warp& warp, Mask lanes) {
      for_each_lane(lanes, [&](int lane) {
        const auto* given = reinterpret_cast<const uint64_t*>(warp[values][lane]);
        std::fputs(formatted(as_text(warp[format][lane]), given).c_str(), stdout);
      });
      std::fflush(stdout);
    };
  } else if (function == "__assertfail") {
    d.instruction.run = [claim = d.source(arguments, 0)](Warp& warp, Mask lanes) {
      std::fprintf(stderr, "Assertion `%s` failed.\n",
                   as_text(warp[claim][std::countr_zero(lanes)]));
      throw FailedAssertion();
    };
  }
  return d.instruction.run != nullptr;
}

// A generic address is one of the host's.
bool make_generic(Decoder& d, bool is_local) {
  d.require("u64");
  d.instruction.cost = 0;
  d.instruction.run = [=, target = d.target(0), offset = d.source(1)](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const std::byte* start = is_local ? locals_of(warp, lane) : warp.block->parameters.data();
      warp[target][lane] = reinterpret_cast<uint64_t>(start + warp[offset][lane]);
    });
  };
  return true;
}

bool store_local(Decoder& d) {
  const int count = d.take("v2") ? 2 : d.take("v4") ? 4 : 1, bytes = d.take_type().bytes;
  std::vector<Register> sources;
  for (int part = 0; part < count; ++part) sources.push_back(d.source(1, part));
  d.instruction.run = [=, address = d.address(0)](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      std::byte* const target = locals_of(warp, lane) + warp[address.base][lane] + address.offset;
      for (int part = 0; part < count; ++part)
        std::memcpy(target + part * bytes, &warp[sources[part]][lane], bytes);
    });
  };
  return true;
}

}  // namespace

bool decode_call(Decoder& d) {
  const std::string& name = d.name();
  if (name == "call") return call(d);
  if (name == "cvta") {
    const auto space = d.take_one_of({"local", "param"});
    return space && make_generic(d, /*is_local=*/space == 0);
  }
  if (name == "st" && d.take("local")) return store_local(d);
  const bool is_result = name == "ld" && d.operand(1)[0].starts_with("%retval");
  if (!(name == "st" || is_result) || !d.take("param")) return false;
  d.take_type();
  d.instruction.run = [target = d.target(0), source = d.source(1)](Warp& warp, Mask lanes) {
    warp.assign(target, lanes, warp[source]);
  };
  return true;
}

}  // namespace ptx

// A PTX interpreter, which runs nvcc's kernels on the CPU, a warp at a time.
//
// It is for one thread at a time, and it knows nothing of the library that it is used to test.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#pragma GCC visibility push(default)
namespace ptx {

// Thrown by the launch that did something wrong.
struct Fault : std::runtime_error {
  explicit Fault(const std::string& message) : runtime_error(message) {}
};

// Thrown by one that stops itself, once it has printed why.
struct FailedAssertion : std::exception {};

// Of a grid's blocks, and of a block's warps between barriers.
enum class Order { forwards, backwards, shuffled };

struct Settings {
  Order order = Order::shuffled;
  uint64_t seed = 0;  // advances with each shuffle
  bool counts = false;
  // If set, a larger grid runs only this many blocks, and its counts are scaled up. Memory that was
  // never written then goes unreported.
  int64_t sampled_blocks = 0;
};

extern Settings settings;

enum class Role {
  input,    // only read
  output,   // written in full, and by one launch never with two values
  scratch,  // written before it is read
};

// Kernels may touch only the bytes of a Buffer, and only while it exists.
class Buffer {
 public:
  Buffer(std::string name, Role role, const void* data, int64_t bytes);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();
};

// Throws if any byte of an output is still unwritten.
void check_outputs();

// What a launch did. An instruction or an access is a warp's.
// clang-format off
#define PTX_FOR_EACH_COUNT(apply)                                                                \
  apply(warps)                                                                                   \
  apply(instructions)  /* weighted by Instruction::cost */                                       \
  apply(global_bytes)  /* that threads asked for, once each to an access */                      \
  apply(sectors)       /* of 32 bytes, that those accesses touched */                            \
  apply(lines)         /* of 128 bytes, likewise */                                              \
  apply(dram_bytes)    /* in 64-byte pieces that the launch touched at all */                    \
  apply(bank_passes)   /* that shared memory made */                                             \
  apply(conflicts)     /* those beyond the fewest that could move as many words */               \
  apply(cycles)        /* that warps would last on an idle GPU, added up */
// clang-format on

struct Counts {
  std::string kernel;  // mangled, or empty for a memset or a copy
  int block_threads = 0;
  int64_t shared_bytes = 0;
  int64_t program_cost = 0;  // of each instruction once
  double longest_warp = 0;   // in cycles
#define PTX_FIELD(name) double name = 0;
  PTX_FOR_EACH_COUNT(PTX_FIELD)
#undef PTX_FIELD
};

}  // namespace ptx
#pragma GCC visibility pop

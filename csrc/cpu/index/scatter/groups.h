// Lookups, grouped by the bin that they name and otherwise in order. Each has a *member*, which is
// any word: for a scatter, the number of its update. Lookups that point nowhere are left out.
//
//     indices   2 0 2 5         members   1 0 2 3
//                               bags      [0, 1) to bin 0, [1, 3) to bin 2, [3, 4) to bin 5
//
// If the lookups outnumber the bins, every bin has a bag. Otherwise they are *sparse*, and an empty
// bin has no bag and no cost.
//
// A counting sort deals the lookups into a few bins. With more bins, each thread picks out and
// sorts the lookups of a range of the bins. If that would miss the cache, the lookups are dealt
// into *buckets* of neighbouring bins, each of which one thread sorts. The sorts are stable, so the
// threads do not show in the result. Lookups that are in order already are not sorted: their *runs*
// are the bags.
#pragma once

#include "cpu/index/bags/bags.h"
#include "cpu/runtime/large_array.h"

namespace torch_ops::cpu {

// Keeps the lookups that name a range of the bins. A key is a bin, counted from the range's first.
struct Sieve {
  static constexpr int64_t kSpill = 8;  // how many more may be written

  Range bins;
  uint32_t* keys;
  int64_t* members;
  int64_t kept = 0;
  int64_t below = 0;  // how many named an earlier bin
};

class Groups {
 public:
  static constexpr int64_t kMostRead = 1024;
  static constexpr int64_t kOrderSample =
      64;  // the first lookups, which tell if all may be in order

  // What depends on the instruction set: see group.isa.h.
  struct Reader {
    const void* context;
    void (*read)(const void* context, Range lookups, int64_t* bins, int64_t* members);
    void (*sift)(Sieve& sieve, int64_t count, const int64_t* bins, const int64_t* members);
  };

  // The members go in `room`, if that is given.
  Groups(int64_t count, int64_t bins, Reader reader, int64_t* room = nullptr);
  ~Groups();

  Bags bags{};
  const int64_t* members;
  int64_t member_count;

 private:
  bool find_runs(int64_t count, Reader reader, int64_t* in_order);

  LargeArray<int64_t> members_, starts_, bins_;
};

}  // namespace torch_ops::cpu

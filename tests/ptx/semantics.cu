// Instructions against worked examples, CUB against the standard library, and counts against sums
// done by hand.
#include <algorithm>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <numeric>
#include <random>

#include "launch.cuh"

using ptx::Role;
using tests::run;

// What each lane of a warp makes of its number.
template <class Function>
std::vector<uint32_t> in_lanes(Function function) {
  Array results(Role::output, std::vector<uint32_t>(32));
  launch(1, 32,
         [=, to = results.values.data()] __device__ { to[threadIdx.x] = function(threadIdx.x); });
  return results.values;
}

// `code` sets the 32-bit %0, and may use the lane's number %1 and some registers of its own.
#define LANES(code)                                                                   \
  in_lanes([] __device__(uint32_t lane) {                                             \
    uint32_t result;                                                                  \
    asm volatile("{ .reg .b16 h; .reg .b32 r; .reg .b64 w; .reg .pred p; " code "; }" \
                 : "=r"(result)                                                       \
                 : "r"(lane));                                                        \
    return result;                                                                    \
  })
#define EXPECT(code, value) CHECK_THAT(LANES(code)[0] == static_cast<uint32_t>(value))

void integers() {
  EXPECT("mul.hi.s32 %0, -2, 0x40000001", -1);
  EXPECT("mul.hi.u32 %0, -2, 0x40000001", 0x40000000);
  EXPECT("mul.wide.s32 w, -3, 5; mov.b64 {r, %0}, w", -1);
  EXPECT("mul.wide.u32 w, -3, 5; mov.b64 {r, %0}, w", 4);
  EXPECT("mul.hi.u64 w, -1, 7; cvt.u32.u64 %0, w", 6);
  EXPECT("div.s32 %0, -7, 2", -3);
  EXPECT("rem.s32 %0, -7, 2", -1);
  EXPECT("min.u32 %0, -1, 3", 3);
  EXPECT("min.s32 %0, -1, 3", -1);
  EXPECT("shr.s32 %0, -8, 40", -1);
  EXPECT("shr.u32 %0, -8, 32", 0);
  EXPECT("shl.b32 %0, 1, 32", 0);
  EXPECT("add.s32 r, 0x7fffffff, 1; setp.lt.s32 p, r, 0; selp.u32 %0, 1, 0, p", 1);
  EXPECT("cvt.s32.s8 %0, 0x180", -128);
  EXPECT("cvt.u16.u32 h, -1; cvt.u32.u16 %0, h", 0xffff);
}

void bits() {
  EXPECT("bmsk.wrap.b32 %0, 1, 2", 6);
  EXPECT("bmsk.wrap.b32 %0, 33, 32", 0);
  EXPECT("bmsk.clamp.b32 %0, 4, 32", 0xfffffff0);
  EXPECT("bmsk.clamp.b32 %0, 32, 4", 0);
  EXPECT("bfe.u32 %0, 0xabcd, 4, 8", 0xbc);
  EXPECT("bfe.s32 %0, 0xabcd, 4, 8", 0xffffffbc);
  EXPECT("bfe.s32 %0, 0x80000000, 40, 8", -1);
  EXPECT("bfi.b32 %0, 0x123, 0xaaaaaaaa, 8, 8", 0xaaaa23aa);
  EXPECT("prmt.b32 %0, 0x33221100, 0xf7665544, 0xf170", 0xff11f700);
  EXPECT("shf.r.wrap.b32 %0, 0x11223344, 0x55667788, 40", 0x88112233);
  EXPECT("shf.l.clamp.b32 %0, 0x11223344, 0x55667788, 40", 0x11223344);
  EXPECT("lop3.b32 %0, 0xf0, 0xcc, 0xaa, 0xca", 0xca);
  EXPECT("clz.b32 %0, 0", 32);
  EXPECT("popc.b32 %0, -2", 31);
}

void reals() {
  EXPECT("max.f32 %0, 0f80000000, 0f00000000", 0);
  EXPECT("min.f32 %0, 0f00000000, 0f80000000", 0x80000000);
  EXPECT("max.f32 %0, 0f7FC00001, 0f3F800000", 0x3f800000);
  EXPECT("max.NaN.f32 %0, 0f3F800000, 0f7FC00001", 0x7fffffff);
  EXPECT("mov.b32 r, 0x7e013c00; mov.b32 %0, 0x3c004000; max.NaN.f16x2 %0, %0, r", 0x7fff4000);
  EXPECT("mov.b32 r, 0x7fc08000; mov.b32 %0, 0; set.eq.u32.bf16x2 %0, %0, r", 0xffff);
  EXPECT("setp.ne.f32 p, 0f7FC00000, 0f00000000; selp.u32 %0, 1, 0, p", 0);
  EXPECT("setp.leu.f32 p, 0f7FC00000, 0f00000000; selp.u32 %0, 1, 0, p", 1);
  // (1 + 2^-23)^2 - (1 + 2^-22) is 2^-46, which a second rounding would lose.
  EXPECT("fma.rn.f32 %0, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000);
  EXPECT("cvt.rn.bf16x2.f32 %0, 0f3F808000, 0f3F818000", 0x3f803f82);  // ties go to even
  EXPECT("cvt.rn.f16.f32 h, 0f477FF000; cvt.u32.u16 %0, h", 0x7c00);   // 65520 overflows
  EXPECT("cvt.rni.s32.f32 %0, 0f40200000", 2);
  EXPECT("cvt.rzi.s32.f32 %0, 0f7F800000", INT32_MAX);
  EXPECT("cvt.rzi.s32.f32 %0, 0f7FC00000", 0);
  EXPECT("cvt.rn.f32.s32 %0, 16777217", 0x4b800000);
}

void collectives() {
  // In segments of 8 lanes.
  const auto down = LANES("shfl.sync.down.b32 %0, %1, 3, 0x181f, -1");
  const auto up = LANES("shfl.sync.up.b32 r|p, %1, 3, 0x1800, -1; selp.u32 %0, r, 99, p");
  const auto indexed = LANES("shfl.sync.idx.b32 %0, %1, 10, 0x181f, -1");
  const auto butterfly = LANES("shfl.sync.bfly.b32 %0, %1, 5, 31, -1");
  for (uint32_t lane = 0; lane < 32; ++lane) {
    CHECK_THAT(down[lane] == (lane % 8 < 5 ? lane + 3 : lane));
    CHECK_THAT(up[lane] == (lane % 8 >= 3 ? lane - 3 : 99));
    CHECK_THAT(indexed[lane] == lane / 8 * 8 + 2 && butterfly[lane] == (lane ^ 5));
  }
  EXPECT("setp.lt.u32 p, %1, 3; vote.sync.ballot.b32 %0, !p, -1", ~7u);
  EXPECT("setp.lt.u32 p, %1, 3; vote.sync.all.pred p, p, -1; selp.u32 %0, 1, 0, p", 0);
  EXPECT("setp.eq.u32 p, %1, 3; vote.sync.any.pred p, p, -1; selp.u32 %0, 1, 0, p", 1);
  EXPECT("redux.sync.add.u32 %0, %1, -1", 31 * 32 / 2);
}

void cub_primitives() {
  constexpr int kThreads = 128, kEach = 3;
  std::vector<int> keys(kThreads * kEach);
  std::ranges::generate(
      keys, [bits = std::minstd_rand()]() mutable { return int(bits() % 2001) - 1000; });
  Array input(Role::input, keys), sorted(Role::output, keys), sums(Role::output, keys);
  Array largest(Role::output, std::vector{0});
  launch(1, kThreads,
         [in = input.values.data(), sorted = sorted.values.data(), sums = sums.values.data(),
          largest = largest.values.data()] __device__ {
           int mine[kEach], running[kEach];
           for (int i = 0; i < kEach; ++i) mine[i] = in[threadIdx.x * kEach + i];
           cub::BlockScan<int, kThreads>().InclusiveSum(mine, running);
           const int most = cub::BlockReduce<int, kThreads>().Reduce(mine, cuda::maximum());
           if (threadIdx.x == 0) *largest = most;
           cub::BlockRadixSort<int, kThreads, kEach>().Sort(mine);
           for (int i = 0; i < kEach; ++i) {
             sorted[threadIdx.x * kEach + i] = mine[i];
             sums[threadIdx.x * kEach + i] = running[i];
           }
         });
  std::vector<int> expected(keys.size());
  std::inclusive_scan(keys.begin(), keys.end(), expected.begin());
  std::ranges::sort(keys);
  CHECK_THAT(sums.values == expected && sorted.values == keys && largest.values[0] == keys.back());
}

// Each of 64 warps loads words that are `step` apart, through shared memory, and stores them.
ptx::Counts count_strided(int step, int sampled_blocks) {
  struct alignas(128) Line {
    int words[32];
  };
  Array input(Role::input, std::vector<Line>(64 * step)),
      output(Role::output, std::vector<Line>(64));
  ptx::settings = {.counts = true, .sampled_blocks = sampled_blocks};
  int *const in = input.values[0].words, *const out = output.values[0].words;
  launch(64, 32, [=] __device__ {
    __shared__ volatile int cells[32 * 32];
    const int i = blockIdx.x * 32 + threadIdx.x;
    cells[threadIdx.x * step] = in[i * step];
    out[i] = cells[threadIdx.x * step];
  });
  return simulated_gpu::take_counts().at(0);
}

void counts() {
  for (const int sampled_blocks : {0, 16}) {
    const ptx::Counts dense = count_strided(1, sampled_blocks);
    CHECK_THAT(dense.warps == 64 && dense.global_bytes == 64 * 256 && dense.dram_bytes == 64 * 256);
    CHECK_THAT(dense.sectors == 64 * 8 && dense.lines == 64 * 2);
    CHECK_THAT(dense.bank_passes == 64 * 2 && dense.conflicts == 0 && dense.longest_warp > 700);
    const ptx::Counts sparse = count_strided(32, sampled_blocks);
    CHECK_THAT(sparse.sectors == 64 * 36 && sparse.lines == 64 * 33);
    CHECK_THAT(sparse.dram_bytes == 64 * (32 * 64 + 128) && sparse.conflicts == 64 * 2 * 31);
    CHECK_THAT(sparse.instructions == 64 * sparse.program_cost);  // it has no branch
  }
}

int main() {
  run("integer arithmetic", integers);
  run("bit fields", bits);
  run("floating point", reals);
  run("shuffles and votes", collectives);
  run("CUB's block primitives", cub_primitives);
  run("counts", counts);
}

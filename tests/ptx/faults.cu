// Each of the interpreter's checks, on a kernel with a planted bug and on the same one without.
#include <algorithm>
#include <set>

#include "launch.cuh"

using ptx::Role;
using tests::run;

constexpr int kThreads = 64;

// The body gets an input and an output of kThreads numbers, and whether to have its bug.
template <class Body>
void run_block(Body body, bool has_bug) {
  Array input(Role::input, std::vector(kThreads, 1)),
      output(Role::output, std::vector(kThreads, 0));
  launch(
      1, kThreads,
      [=, in = input.values.data(), out = output.values.data()] __device__ {
        body(in, out, static_cast<int>(threadIdx.x), has_bug);
      },
      kThreads * sizeof(int));
  ptx::check_outputs();
}

template <class Body>
void plant(const char* name, std::string_view fault, Body body) {
  run(name, [&] {
    for (const ptx::Order order :
         {ptx::Order::forwards, ptx::Order::backwards, ptx::Order::shuffled}) {
      ptx::settings.order = order;
      run_block(body, false);
      CHECK_THAT(tests::throws<ptx::Fault>(fault, [&] { run_block(body, true); }));
    }
  });
}

#define BODY [] __device__(int* in, int* out, int i, bool bug)

void plant_global_bugs() {
  plant(
      "two threads' stores to one element", "two stores to an output disagree", BODY {
        out[i] = in[i];
        out[i ^ 32] = in[i] + bug;
      });
  plant("a load past the end", "out-of-bounds access at byte 256", BODY { out[i] = in[i + bug]; });
  plant(
      "a store before the start", "out-of-bounds access at byte -4",
      BODY { out[i - bug] = in[i]; });
  plant(
      "a misaligned load", "misaligned access of 16 bytes", BODY {
        const int4 four = *reinterpret_cast<int4*>(in + 4 + bug);
        out[i] = four.x + four.y + four.z + four.w;
      });
  plant("a store to an input", "write to an input", BODY { (bug ? in : out)[i] = 0; });
  plant(
      "an element left out", "output never written at byte 28", BODY {
        if (!bug || i != 7) out[i] = in[i];
      });
  plant(
      "a load before the store", "read of unwritten global",
      BODY { out[i] = (bug ? out : in)[i] + 1; });
  plant(
      "a read-only load of a result", "read-only load", BODY {
        out[i] = in[i];
        __syncthreads();
        out[i] = __ldg((bug ? out : in) + (i ^ 1));
      });
}

void plant_shared_bugs() {
  plant(
      "a store past static memory", "out-of-bounds access to shared", BODY {
        __shared__ int cells[kThreads];
        cells[i + bug] = in[i];
        __syncthreads();
        out[i] = cells[i ^ 1];
      });
  plant(
      "a store past dynamic memory", "out-of-bounds access to shared", BODY {
        extern __shared__ int dynamic[];
        dynamic[i + bug] = in[i];
        __syncthreads();
        out[i] = dynamic[i ^ 1];
      });
  plant(
      "a cell left unwritten", "read of unwritten shared memory at byte 20", BODY {
        __shared__ int cells[kThreads];
        if (!bug || i != 5) cells[i] = in[i];
        __syncthreads();
        out[i] = cells[i ^ 1];
      });
}

// Every cell is written first, so only the race is wrong.
__device__ volatile int* filled_cells(int i) {
  __shared__ int cells[kThreads];
  cells[i] = i;
  __syncthreads();
  return cells;
}

void plant_races() {
  plant(
      "a read after another warp's write", "shared-memory race", BODY {
        volatile int* cells = filled_cells(i);
        cells[i] = in[i];
        bug ? __syncwarp() : __syncthreads();
        out[i] = cells[i ^ 32];
      });
  plant(
      "a write after several threads' reads", "shared-memory race", BODY {
        volatile int* cells = filled_cells(i);
        out[i] = cells[kThreads - 1];
        if (!bug) __syncthreads();
        cells[i] = in[i];
      });
  plant(
      "lanes that count on lockstep", "shared-memory race", BODY {
        volatile int* cells = filled_cells(i);
        cells[i] = in[i];
        if (!bug) __syncwarp();
        out[i] = cells[i ^ 1];
      });
  plant(
      "two writes to one cell", "shared-memory race",
      BODY { filled_cells(i)[bug ? i % 32 : i] = out[i] = in[i]; });
  plant(
      "a read among atomics", "shared-memory race", BODY {
        volatile int* cells = filled_cells(i);
        atomicAdd(const_cast<int*>(cells), in[i]);
        if (!bug) __syncthreads();
        out[i] = cells[0];
      });
}

void plant_divergence() {
  plant(
      "a barrier that a warp skips", "divergent barrier: only 32 of 64", BODY {
        if (!bug || i < 32) __syncthreads();
        out[i] = in[i];
      });
  plant(
      "a barrier after a return", "divergent barrier: only 63 of 64", BODY {
        out[i] = in[i];
        if (bug && i == 9) return;
        __syncthreads();
        out[i] = 1;
      });
  plant(
      "a shuffle that some lanes skip", "divergent barrier: some of the lanes", BODY {
        out[i] = !bug || i % 2 == 0 ? __shfl_xor_sync(~0u, in[i], 1) : 0;
        __syncthreads();
      });
  plant(
      "a lane outside its mask", "not in its own mask",
      BODY { out[i] = __ballot_sync(~0u << bug, in[i]); });
}

template <class Body>
void expect_unknown(Body body) {
  CHECK_THAT(tests::throws<ptx::Fault>("unknown instruction", [&] { launch(1, 1, body); }));
}

// Even where it would not be reached.
void plant_unknown_instructions() {
  float* nowhere = nullptr;
  expect_unknown([=] __device__ {
    if (nowhere) *nowhere = __sinf(*nowhere);
  });
  expect_unknown([=] __device__ { *nowhere = __fadd_ru(*nowhere, 3); });  // a modifier
  expect_unknown(
      [=] __device__ { *nowhere = static_cast<float>(clock64()); });  // a special register
  expect_unknown([=] __device__ { atomicAdd(nowhere, 1); });
  expect_unknown([=] __device__ {  // an array in local memory
    float copy[64];
    for (int i = 0; i < 64; ++i) copy[i] = nowhere[i];
    *nowhere = copy[threadIdx.x];
  });
}

__global__ void __launch_bounds__(kThreads) bounded() {}

int main() {
  plant_global_bugs();
  plant_shared_bugs();
  plant_races();
  plant_divergence();
  run("unknown instructions", plant_unknown_instructions);

  run("illegal launches", [] {
    const auto is_illegal = [](dim3 grid, dim3 block, int shared_bytes) {
      return tests::throws<ptx::Fault>("illegal launch", [&] {
        bounded<<<grid, block, shared_bytes>>>();
        throw_any_fault();
      });
    };
    CHECK_THAT(!is_illegal(1, kThreads, 48 << 10) && is_illegal(1, kThreads, (48 << 10) + 1));
    CHECK_THAT(is_illegal(1, kThreads + 1, 0) && is_illegal(0, 1, 0) && is_illegal(1, 0, 0));
    CHECK_THAT(is_illegal(dim3(1, 65536), 1, 0) && is_illegal(1u << 31, 1, 0));
  });

  run("the orders of blocks and warps", [] {
    const auto arrivals = [](ptx::Order order) {
      ptx::settings.order = order;
      Array log(Role::scratch, std::vector(13, 0));
      int* const next = &log.values.back();
      cudaMemsetAsync(next, 0, sizeof(int));
      launch(4, 96, [=, to = log.values.data()] __device__ {
        if (threadIdx.x % 32 == 0) to[atomicAdd(next, 1)] = blockIdx.x * 3 + threadIdx.x / 32;
      });
      return std::vector(log.values.data(), next);
    };
    CHECK_THAT(std::ranges::is_sorted(arrivals(ptx::Order::forwards)));
    CHECK_THAT(std::ranges::is_sorted(arrivals(ptx::Order::backwards), std::greater()));
    std::set<std::vector<int>> seen;
    for (int i = 0; i < 10; ++i) seen.insert(arrivals(ptx::Order::shuffled));
    CHECK_THAT(seen.size() > 8);
  });
}

// Pooling built as ATen's is, for the model to compare with: a thread to an element, divisions at
// run time, scalar accesses, and 64-bit indices that max pool writes whether or not they are
// wanted.
#include <cuda_bf16.h>

#include <cmath>
#include <memory>

#include "tools/ptx/ptx.h"

namespace {

constexpr int kAxes = 3, kThreads = 256;

struct Axis {
  int input, output, kernel, stride, padding;  // an adaptive one has only the sizes
};

// [planes][depth][height][width][channels]. A layer of lower rank has no depth to loop over.
struct Layer {
  int planes, channels;
  Axis axes[kAxes];
};

struct Site {
  int plane, channel = 0, at[kAxes] = {};

  __device__ Site(int element, const Layer& layer, int first_axis, int Axis::* size) {
    if (layer.channels > 1) {
      channel = element % layer.channels;
      element /= layer.channels;
    }
    for (int a = kAxes - 1; a >= first_axis; --a) {
      at[a] = element % (layer.axes[a].*size);
      element /= layer.axes[a].*size;
    }
    plane = element;
  }
};

struct Span {
  int begin, end;
};

__device__ Span adaptive_span(int part, int parts, int size) {
  return {part * size / parts, ((part + 1) * size + parts - 1) / parts};
}

template <bool kAdapts>
__device__ Span cells_of(const Axis& axis, int window) {
  if (kAdapts) return adaptive_span(window, axis.output, axis.input);
  const int start = window * axis.stride - axis.padding;
  return {max(start, 0), min(start + axis.kernel, axis.input)};
}

template <bool kAdapts>
__device__ Span windows_over(const Axis& axis, int cell) {
  if (kAdapts) return adaptive_span(cell, axis.input, axis.output);
  const int padded = cell + axis.padding;
  return {padded < axis.kernel ? 0 : (padded - axis.kernel) / axis.stride + 1,
          min(padded / axis.stride + 1, axis.output)};
}

template <class T, bool kIsMax, bool kAdapts, int kFirstAxis>
__global__ void forward(Layer layer, int count, const T* input, T* output, int64_t* indices) {
  const int element = blockIdx.x * blockDim.x + threadIdx.x;
  if (element >= count) return;
  const auto& [depth, height, width] = layer.axes;
  const Site site(element, layer, kFirstAxis, &Axis::output);
  const Span zs = kFirstAxis == 0 ? cells_of<kAdapts>(depth, site.at[0]) : Span{0, 1};
  const Span ys = cells_of<kAdapts>(height, site.at[1]), xs = cells_of<kAdapts>(width, site.at[2]);
  input += int64_t{site.plane} * depth.input * height.input * width.input * layer.channels;
  float total = kIsMax ? -INFINITY : 0;
  int winner = 0;
  for (int z = zs.begin; z < zs.end; ++z) {
    for (int y = ys.begin; y < ys.end; ++y) {
      for (int x = xs.begin; x < xs.end; ++x) {
        const int pixel = (z * height.input + y) * width.input + x;
        const float cell = input[pixel * layer.channels + site.channel];
        if (!kIsMax) total += cell;
        if (kIsMax && (cell > total || isnan(cell))) total = cell, winner = pixel;
      }
    }
  }
  if (kIsMax) indices[element] = winner;
  if (!kIsMax) total /= (zs.end - zs.begin) * (ys.end - ys.begin) * (xs.end - xs.begin);
  output[element] = total;
}

template <class T, bool kIsMax, bool kAdapts>
__global__ void backward(Layer layer, int count, const T* grad, T* result, const int64_t* indices) {
  const int element = blockIdx.x * blockDim.x + threadIdx.x;
  if (element >= count) return;
  const auto& [depth, height, width] = layer.axes;
  const Site site(element, layer, 1, &Axis::input);
  const Span ys = windows_over<kAdapts>(height, site.at[1]),
             xs = windows_over<kAdapts>(width, site.at[2]);
  float sum = 0;
  for (int y = ys.begin; y < ys.end; ++y) {
    for (int x = xs.begin; x < xs.end; ++x) {
      const int window =
          ((site.plane * height.output + y) * width.output + x) * layer.channels + site.channel;
      const Span rows = cells_of<kAdapts>(height, y), columns = cells_of<kAdapts>(width, x);
      if (!kIsMax) {
        sum += float(grad[window]) / ((rows.end - rows.begin) * (columns.end - columns.begin));
      } else if (indices[window] == site.at[1] * width.input + site.at[2]) {
        sum += float(grad[window]);
      }
    }
  }
  result[element] = sum;
}

template <class T, bool kIsBackward>
__global__ void unpool(Layer layer, int count, T* pooled, T* whole, const int64_t* indices) {
  const int element = blockIdx.x * blockDim.x + threadIdx.x;
  if (element >= count) return;
  const auto& [depth, height, width] = layer.axes;
  const Site site(element, layer, 1, &Axis::input);
  const int64_t pixel = site.plane * height.output * width.output + indices[element];
  T& cell = whole[pixel * layer.channels + site.channel];
  kIsBackward ? pooled[element] = cell : cell = pooled[element];
}

// Only the counts are wanted, so the arrays are never filled.
template <class T>
struct Array {
  std::unique_ptr<T, void (*)(void*)> memory;
  ptx::Buffer buffer;

  explicit Array(int count)
      : memory(static_cast<T*>(std::aligned_alloc(512, (count / 512 + 1) * 512 * sizeof(T))),
               std::free),
        buffer("an array", ptx::Role::scratch, memory.get(), int64_t{count} * sizeof(T)) {}
};

int count_of(const Layer& layer, int Axis::* size) {
  int count = layer.planes * layer.channels;
  for (const Axis& axis : layer.axes) count *= axis.*size;
  return count;
}

template <class T, bool kIsMax, bool kAdapts>
void run_pool(const Layer& layer, bool trains) {
  const int inputs = count_of(layer, &Axis::input), outputs = count_of(layer, &Axis::output);
  const Array<T> input(inputs), output(outputs);
  const Array<int64_t> indices(kIsMax ? outputs : 0);
  const auto kernel =
      layer.axes[0].input > 1 ? forward<T, kIsMax, kAdapts, 0> : forward<T, kIsMax, kAdapts, 1>;
  kernel<<<(outputs - 1) / kThreads + 1, kThreads>>>(layer, outputs, input.memory.get(),
                                                     output.memory.get(), indices.memory.get());
  if (!trains) return;
  backward<T, kIsMax, kAdapts><<<(inputs - 1) / kThreads + 1, kThreads>>>(
      layer, inputs, output.memory.get(), input.memory.get(), indices.memory.get());
}

template <class T, bool kIsMax>
void run(const Layer& layer, bool trains) {
  (layer.axes[2].kernel == 0 ? run_pool<T, kIsMax, true> : run_pool<T, kIsMax, false>)(layer,
                                                                                       trains);
}

template <class T>
void run_unpool(const Layer& layer, const int64_t* indices, bool trains) {
  const int inputs = count_of(layer, &Axis::input), outputs = count_of(layer, &Axis::output);
  const Array<T> pooled(inputs), whole(outputs);
  const ptx::Buffer places("the indices", ptx::Role::input, indices, inputs * sizeof(int64_t));
  const auto launch = [&](auto kernel) {
    kernel<<<(inputs - 1) / kThreads + 1, kThreads>>>(layer, inputs, pooled.memory.get(),
                                                      whole.memory.get(), indices);
  };
  cudaMemsetAsync(whole.memory.get(), 0, outputs * sizeof(T));
  launch(unpool<T, false>);
  if (trains) launch(unpool<T, true>);
}

}  // namespace

// For a sample of the grid. It trains in one or two dimensions only.
extern "C" [[gnu::visibility("default")]] void stock_pool(const void* numbers, bool is_bfloat16,
                                                          bool is_max, bool trains) {
  const auto chosen = is_bfloat16 ? (is_max ? run<__nv_bfloat16, true> : run<__nv_bfloat16, false>)
                                  : (is_max ? run<float, true> : run<float, false>);
  chosen(*static_cast<const Layer*>(numbers), trains);
}

extern "C" [[gnu::visibility("default")]] void stock_unpool(const void* numbers, bool is_bfloat16,
                                                            const int64_t* indices, bool trains) {
  const auto chosen = is_bfloat16 ? run_unpool<__nv_bfloat16> : run_unpool<float>;
  chosen(*static_cast<const Layer*>(numbers), indices, trains);
}

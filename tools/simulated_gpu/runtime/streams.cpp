// Streams, events and graphs. No stream waits for another unless it is told to, as with PyTorch's.
#include "streams.h"

#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <utility>

#include "devices.h"
#include "errors.h"
#include "tools/simulated_gpu/gpu.h"

using Clock = std::chrono::steady_clock;
using Works = std::vector<std::function<void()>>;

struct CUgraph_st {
  Works nodes;
  unsigned long long id;
  bool is_spoilt = false;
};

struct CUgraphExec_st {
  Works nodes;
};

struct CUstream_st {
  int device;
  std::atomic<bool> holds = false;
  Works held;
  std::atomic<cudaGraph_t> capture = nullptr;
};

struct CUevent_st {
  cudaStream_t stream;
  cudaGraph_t capture;
  std::shared_ptr<std::optional<Clock::time_point>> time;  // once the stream has reached it
};

namespace simulated_gpu {
namespace {

// The interpreter is for one thread at a time. PyTorch's allocator asks about streams while it has
// a lock that running work may want, so a question never waits for this one.
std::recursive_mutex running;

constexpr int kMostStreams = 1024;
std::array<std::atomic<cudaStream_t>, kMostStreams> all_streams{new CUstream_st{0},
                                                                new CUstream_st{1}};
std::atomic<int> stream_count = kDevices;

CUstream_st& find(cudaStream_t stream) {
  return stream != nullptr ? *stream : *all_streams[current_device()];
}

void run(const std::function<void()>& work) {
  if (fault() != cudaSuccess) return;
  try {
    work();
  } catch (const ptx::FailedAssertion&) {
    set_fault(cudaErrorAssert, "device-side assert triggered");
  } catch (const std::exception& error) {
    set_fault(cudaErrorIllegalAddress, error.what());
  }
}

cudaError_t finish(CUstream_st& stream) {
  if (const cudaGraph_t graph = stream.capture) {
    graph->is_spoilt = true;
    return refuse(cudaErrorStreamCaptureUnsupported, "a wait for a stream that is capturing");
  }
  if (stream.holds) {
    const std::scoped_lock lock(running);
    stream.holds = false;
    for (const auto& work : std::exchange(stream.held, {})) run(work);
  }
  return fault();
}

}  // namespace

int device_of_stream(cudaStream_t stream) {
  return find(stream).device;
}

void hold(cudaStream_t stream) {
  find(stream).holds = true;
}

bool defers_work(cudaStream_t stream) {
  return find(stream).holds || find(stream).capture != nullptr;
}

cudaError_t enqueue(cudaStream_t handle, std::function<void()> work) {
  const std::scoped_lock lock(running);
  CUstream_st& stream = find(handle);
  if (const cudaGraph_t graph = stream.capture) {
    graph->nodes.push_back(std::move(work));
  } else if (stream.holds) {
    stream.held.push_back(std::move(work));
  } else {
    run(work);
  }
  return fault();
}

}  // namespace simulated_gpu

using namespace simulated_gpu;

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = *greatest = 0;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  const std::scoped_lock lock(running);
  all_streams.at(stream_count) = *stream = new CUstream_st{current_device()};
  ++stream_count;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return finish(find(stream));
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return find(stream).holds ? cudaErrorNotReady : fault();
}

cudaError_t cudaDeviceSynchronize() {
  for (int number = 0; number < stream_count; ++number) {
    CUstream_st& stream = *all_streams[number];
    if (stream.device != current_device()) continue;
    if (const cudaError_t status = finish(stream)) return status;
  }
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  *event = new CUevent_st{};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  CUstream_st& stream = find(handle);
  *event = {&stream, stream.capture, std::make_shared<std::optional<Clock::time_point>>()};
  const auto reach = [time = event->time] { *time = Clock::now(); };
  if (stream.holds) return enqueue(handle, reach);
  reach();
  return fault();
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return event->time && !*event->time ? cudaErrorNotReady : fault();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return cudaEventQuery(event) == cudaErrorNotReady ? finish(*event->stream) : fault();
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const Clock::duration elapsed = end->time->value() - start->time->value();
  *milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
  return cudaSuccess;
}

// The other stream catches up at once, as it may on a GPU. No capture here spans several streams.
cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned) {
  CUstream_st& stream = find(handle);
  const cudaGraph_t capture = stream.capture;
  if (capture == event->capture)
    return &stream == event->stream ? fault() : cudaEventSynchronize(event);
  (capture != nullptr ? capture : event->capture)->is_spoilt = true;
  return refuse(cudaErrorStreamCaptureIsolation,
                "captured work and other work wait for each other");
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) {
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  static std::atomic<unsigned long long> captures = 0;
  if (stream == nullptr) return refuse(cudaErrorStreamCaptureUnsupported, "the null stream");
  stream->capture = new CUgraph_st{.id = ++captures};
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status =
      find(stream).capture != nullptr ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t**, const cudaGraphEdgeData**, size_t*) {
  const cudaGraph_t capture = find(stream).capture;
  if (capture != nullptr && id != nullptr) *id = capture->id;
  if (graph != nullptr) *graph = capture;
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  std::unique_ptr<CUgraph_st> captured(find(stream).capture.exchange(nullptr));
  if (captured == nullptr || captured->is_spoilt)
    return refuse(cudaErrorStreamCaptureInvalidated, "an earlier error spoilt the capture");
  *graph = captured.release();
  return cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t*, size_t* count) {
  *count = graph->nodes.size();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long) {
  *executable = new CUgraphExec_st{graph->nodes};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  for (const auto& work : executable->nodes) enqueue(stream, work);
  return fault();
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

#include "platform/huge_pages.h"

#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include <atomic>

namespace torch_ops {
namespace {

#ifdef MADV_HUGEPAGE
constexpr size_t kHugePage = size_t{2} << 20;

// Advice outlives a block of malloc's heap, and bloats whatever comes there next. So a result that
// is advised has a mapping of its own.
struct Mapping {
  // Linux starts a whole number of huge pages on the boundary of one.
  explicit Mapping(size_t bytes)
      : capacity((bytes + kHugePage - 1) / kHugePage * kHugePage),
        data(mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    TORCH_CHECK_WITH(OutOfMemoryError, data != MAP_FAILED, "torch_ops: not enough memory to ",
                     "allocate a result of ", bytes, " bytes");
    madvise(data, bytes, MADV_HUGEPAGE);  // only advice, so it may fail
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(data, capacity); }

  size_t capacity;
  void* data;
};

// New pages are zeroed, which takes as long as a kernel does. So, like malloc, we keep the last few
// mappings. The system may take a large one's pages back at any time, if it has a use for them.
// There is no lock, which a forked process might find taken.
constexpr size_t kSpares = 4;
constexpr size_t kMaxFirmBytes = size_t{32} << 20, kMaxSpareBytes = size_t{256} << 20;
std::atomic<Mapping*> spares[kSpares];

Mapping* take_mapping(size_t bytes) {
  for (std::atomic<Mapping*>& slot : spares) {
    Mapping* const spare = slot.exchange(nullptr);
    if (spare == nullptr) continue;
    if (spare->capacity >= bytes && spare->capacity < 2 * bytes) return spare;
    delete slot.exchange(spare);
  }
  return new Mapping(bytes);
}

void release_mapping(void* context) {
  static std::atomic<size_t> released;
  auto* const mapping = static_cast<Mapping*>(context);
  c10::profiledCPUMemoryReporter().Delete(mapping->data);
  const size_t bytes = mapping->capacity;
  const bool is_kept = bytes <= kMaxFirmBytes ||
                       (bytes <= kMaxSpareBytes && madvise(mapping->data, bytes, MADV_FREE) == 0);
  delete (is_kept ? spares[released++ % kSpares].exchange(mapping) : mapping);
}

class HugePageAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    if (bytes < kHugePage) return c10::GetCPUAllocator()->allocate(bytes);
    Mapping* const mapping = take_mapping(bytes);
    c10::profiledCPUMemoryReporter().New(mapping->data, bytes);
    return {mapping->data, mapping, release_mapping, at::kCPU};
  }

  // Copy-on-write asks this, and works with any context that owns the data.
  bool is_simple_data_ptr(const c10::DataPtr& data) const override {
    return data.get_deleter() == release_mapping || Allocator::is_simple_data_ptr(data);
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};
#endif

}  // namespace

c10::Allocator& huge_page_allocator() {
#ifdef MADV_HUGEPAGE
  static auto& allocator = *new HugePageAllocator;  // tensors may outlive static objects
  return allocator;
#else
  return *c10::GetCPUAllocator();
#endif
}

}  // namespace torch_ops

#include "platform/huge_pages.h"

#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include <atomic>
#include <bit>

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
    TORCH_CHECK_WITH(OutOfMemoryError, data != MAP_FAILED,
                     "torch_ops: not enough memory to allocate a result of ", bytes, " bytes");
    madvise(data, bytes, MADV_HUGEPAGE);  // only advice, so it may fail
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(data, capacity); }

  size_t capacity;
  void* data;
};

// The mappings that were freed last, within a budget. There is no lock, which a forked process
// might find taken.
template <size_t kSlots, size_t kBudget>
class Spares {
 public:
  // The newest that fits, which is the likeliest to be in cache. Or null.
  Mapping* take(size_t bytes) {
    const size_t next = kept_;
    for (size_t age = 1; age <= kSlots; ++age) {
      Mapping* const spare = exchange(next - age, nullptr);
      if (spare == nullptr) continue;
      if (spare->capacity >= bytes && spare->capacity < 2 * bytes) return spare;
      delete exchange(next - age, spare);
    }
    return nullptr;
  }

  void keep(Mapping* mapping) {
    const size_t newest = kept_++;
    delete exchange(newest, mapping);
    for (size_t oldest = newest + 1; oldest < newest + kSlots && bytes_ > kBudget; ++oldest)
      delete exchange(oldest, nullptr);
  }

 private:
  static_assert(std::has_single_bit(kSlots), "so that positions may wrap around");

  Mapping* exchange(size_t position, Mapping* mapping) {
    if (mapping != nullptr) bytes_ += mapping->capacity;
    Mapping* const previous = slots_[position % kSlots].exchange(mapping);
    if (previous != nullptr) bytes_ -= previous->capacity;
    return previous;
  }

  std::atomic<Mapping*> slots_[kSlots];
  std::atomic<size_t> kept_, bytes_;
};

// New pages are zeroed, which takes as long as a kernel does, and in a virtual machine can take ten
// times that. So, like malloc, we keep what a training step frees for the next one. The system may
// take a large mapping's pages back at any time, if it has a use for them.
constexpr size_t kMaxSmallBytes = size_t{32} << 20, kMaxLargeBytes = size_t{256} << 20;
Spares<64, 8 * kMaxSmallBytes> small_spares;
Spares<4, 4 * kMaxLargeBytes> large_spares;

Mapping* take_mapping(size_t bytes) {
  Mapping* const spare =
      bytes <= kMaxSmallBytes ? small_spares.take(bytes) : large_spares.take(bytes);
  return spare != nullptr ? spare : new Mapping(bytes);
}

void release_mapping(void* context) {
  auto* const mapping = static_cast<Mapping*>(context);
  c10::profiledCPUMemoryReporter().Delete(mapping->data);
  const size_t bytes = mapping->capacity;
  if (bytes <= kMaxSmallBytes) {
    small_spares.keep(mapping);
  } else if (bytes <= kMaxLargeBytes && madvise(mapping->data, bytes, MADV_FREE) == 0) {
    large_spares.keep(mapping);
  } else {
    delete mapping;
  }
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

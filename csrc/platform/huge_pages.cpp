#include "platform/huge_pages.h"

#include <c10/core/CPUAllocator.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <unordered_map>

#include "cpu/runtime/large_array.h"

namespace torch_ops {

#ifdef MADV_HUGEPAGE
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

// New pages are zeroed, which takes as long as a kernel does, and in a virtual machine can take ten
// times that. So, like malloc, we keep some of what one step frees for the next.
constexpr size_t kMostSpareBytes = size_t{112} << 20;

// Advice outlives a block of malloc's heap, and bloats whatever comes there next. So each result
// has a mapping of its own, which starts on a huge page and ends with the result's last small one.
class Mapping {
 public:
  explicit Mapping(size_t bytes) : size_(bytes + kHugePage) {
    void* const start =
        mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    TORCH_CHECK_WITH(OutOfMemoryError, start != MAP_FAILED,
                     "torch_ops: not enough memory to allocate a result of ", bytes, " bytes");
    const size_t lead = -reinterpret_cast<uintptr_t>(start) % kHugePage;
    munmap(start, lead);
    data_ = static_cast<std::byte*>(start) + lead;
    size_ -= lead;
    shrink_to(bytes);
    madvise(data_, size_, MADV_HUGEPAGE);  // only advice, so it may fail
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { shrink_to(0); }

  void* data() const { return data_; }
  size_t size() const { return size_; }

  void shrink_to(size_t bytes) {
    if (bytes < size_) munmap(data_ + bytes, size_ - bytes);
    size_ = bytes;
  }

  bool is_worth_keeping = true;

 private:
  std::byte* data_;
  size_t size_;
};

// Mappings pass between lists, so that the slow system calls come after the lock is let go.
class Mappings {
 public:
  static Mappings& all() {
    static auto& mappings = *new Mappings;  // tensors may outlive static objects
    return mappings;
  }

  // The closest fit, and of those the newest, which is the likeliest to be in cache.
  void* take(size_t bytes) {
    List taken;
    std::unique_lock lock(mutex_);
    const auto excess = [=](const Mapping& spare) {
      return spare.size() >= bytes ? spare.size() - bytes : SIZE_MAX;
    };
    const auto best = std::ranges::min_element(spares_, {}, excess);
    if (best != spares_.end() && excess(*best) < bytes) {
      spare_bytes_ -= best->size();
      taken.splice(taken.end(), spares_, best);
    }
    lock.unlock();
    if (taken.empty()) taken.emplace_back(bytes);
    taken.front().shrink_to(bytes);
    void* const data = taken.front().data();
    lock.lock();
    in_use_.emplace(data, std::move(taken));
    return data;
  }

  void give_back(void* data) {
    List dropped;
    const std::scoped_lock lock(mutex_);
    dropped = std::move(in_use_.extract(data).mapped());
    if (!dropped.front().is_worth_keeping || dropped.front().size() > kMostSpareBytes) return;
    spare_bytes_ += dropped.front().size();
    spares_.splice(spares_.begin(), dropped);
    while (spare_bytes_ > kMostSpareBytes) {
      spare_bytes_ -= spares_.back().size();
      dropped.splice(dropped.end(), spares_, std::prev(spares_.end()));
    }
  }

  void release_spares() {
    List dropped;
    const std::scoped_lock lock(mutex_);
    dropped.swap(spares_);
    spare_bytes_ = 0;
    for (auto& [data, mapping] : in_use_) mapping.front().is_worth_keeping = false;
  }

 private:
  using List = std::list<Mapping>;

  // Or a forked process might find the lock taken.
  Mappings() {
    const auto unlock = [] { all().mutex_.unlock(); };
    pthread_atfork([] { all().mutex_.lock(); }, unlock, unlock);
  }

  std::mutex mutex_;
  std::unordered_map<void*, List> in_use_;
  List spares_;  // the newest first
  size_t spare_bytes_ = 0;
};

class HugePageAllocator final : public c10::Allocator {
 public:
  // Copy-on-write needs the context to be the data itself.
  c10::DataPtr allocate(size_t bytes) override {
    if (bytes < kHugePage) return c10::GetCPUAllocator()->allocate(bytes);
    const auto page = static_cast<size_t>(getpagesize());
    void* const data = Mappings::all().take((bytes + page - 1) / page * page);
    c10::profiledCPUMemoryReporter().New(data, bytes);
    const auto release = [](void* freed) {
      c10::profiledCPUMemoryReporter().Delete(freed);
      Mappings::all().give_back(freed);
    };
    return {data, data, release, at::kCPU};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

c10::Allocator& huge_page_allocator() {
  static auto& allocator = *new HugePageAllocator;
  return allocator;
}

void release_spare_pages() {
  Mappings::all().release_spares();
}

cpu::Allocation cpu::allocate_large(int64_t bytes) {
  // Not PyTorch's own allocator, which a program may have replaced by one with other contexts.
  if (bytes < kLargeBytes)
    return {operator new(bytes), [](void* freed) { operator delete(freed); }};
  try {
    c10::DataPtr memory = huge_page_allocator().allocate(bytes);
    const auto release = memory.get_deleter();
    return {memory.release_context(), release};
  } catch (const c10::OutOfMemoryError&) {
    throw std::bad_alloc();  // which the operator reports as a lack of scratch
  }
}
#else
c10::Allocator& huge_page_allocator() {
  return *c10::GetCPUAllocator();
}

void release_spare_pages() {}

cpu::Allocation cpu::allocate_large(int64_t bytes) {
  return {operator new(bytes), [](void* freed) { operator delete(freed); }};
}
#endif

}  // namespace torch_ops

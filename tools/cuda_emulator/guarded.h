// Poisoned memory between two unmapped pages, so that an overrun is a crash and not a wrong number.
#pragma once

#include "cuda_runtime.h"

#include <algorithm>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

namespace emulator {

class guarded {
  public:
    char *data = nullptr; // null if there is no memory. It ends within `alignment` of the guard

    // Without `poisons` no page is touched, so any size is cheap.
    guarded(size_t bytes, size_t alignment, bool poisons = true)
        : size(bytes), span((bytes + page - 1) / page * page) {
        void *mapped =
            mmap(nullptr, span + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mapped == MAP_FAILED)
            return;
        start = (char *)mapped + page;
        data = start + (span - bytes) / alignment * alignment;
        set_accessible(true);
        memset(start, margin, (size_t)(data - start));
        memset(data + size, margin, (size_t)(start + span - (data + size)));
        if (poisons)
            poison();
    }
    guarded(const guarded &) = delete;
    guarded &operator=(const guarded &) = delete;
    ~guarded() {
        if (start)
            munmap(start - page, span + 2 * page);
    }

    bool holds(const void *address) const { return address >= data && address < data + size; }
    void poison() { memset(data, POISON, size); }
    void set_accessible(bool yes) {
        mprotect(start, span, yes ? PROT_READ | PROT_WRITE : PROT_NONE);
    }

    // For writes that fell short of the guard pages.
    void check_margins() const {
        auto written = [this](char byte) { return byte != margin; };
        if (std::any_of(std::max(start, data - 256), data, written) ||
            std::any_of(data + size, start + span, written))
            fault("a write outside an allocation");
    }

  private:
    static constexpr char POISON = (char)0xff; // NaN in every float type
    // It differs between allocations, so that copying one margin to another shows.
    static inline unsigned made = 0;
    char margin = (char)(0x50 + made++ % 32);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t size, span;
    char *start = nullptr;
};

} // namespace emulator

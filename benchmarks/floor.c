// A loop that only moves bytes: it reads one or two arrays and writes another.
#include <stdbool.h>
#include <stdint.h>

// The widest native vector, as the compiler takes any wider one through the stack.
#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define STREAM(to, value) _mm512_stream_si512((__m512i *)(to), (__m512i)(value))
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#define STREAM(to, value) _mm256_stream_si256((__m256i *)(to), (__m256i)(value))
#elif defined(__x86_64__)
#define VECTOR_BYTES 16
#define STREAM(to, value) _mm_stream_si128((__m128i *)(to), (__m128i)(value))
#else
#define VECTOR_BYTES 16
#define STREAM(to, value) (*(to) = (value))
#endif

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { LINE_BYTES = 64, PREFETCH_BYTES = 2048 };

typedef uint64_t vector __attribute__((vector_size(VECTOR_BYTES), aligned(1)));

typedef struct {
    char *to; // on a cache line, as streaming stores need
    const char *first, *second;
    int64_t lines, chunks;
    bool streams;
} move;

static inline vector fetch(const char *from) {
    __builtin_prefetch(from + PREFETCH_BYTES);
    return *(const vector *)from;
}

// A task for the library's thread pool.
void move_chunk(const move *shared, int64_t chunk, int thread) {
    (void)thread;
    move job = *shared;
    int64_t start = job.lines * chunk / job.chunks * LINE_BYTES;
    int64_t end = job.lines * (chunk + 1) / job.chunks * LINE_BYTES;
    for (int64_t at = start; at < end; at += VECTOR_BYTES) {
        vector value = fetch(job.first + at);
        if (job.second)
            value ^= fetch(job.second + at);
        if (job.streams) {
            STREAM((vector *)(job.to + at), value);
        } else {
            __builtin_prefetch(job.to + at + PREFETCH_BYTES);
            *(vector *)(job.to + at) = value;
        }
    }
#ifdef __x86_64__
    _mm_sfence();
#endif
}

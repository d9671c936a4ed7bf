// A loop that only moves bytes: it reads one or two arrays, and writes another if there is one.
#include <stdint.h>

typedef uint64_t line __attribute__((vector_size(64), aligned(1)));

uint64_t move_bytes(line *to, const line *first, const line *second, int64_t bytes, int threads) {
    uint64_t seen = 0;
    int64_t lines = bytes / (int64_t)sizeof(line);
#pragma omp parallel num_threads(threads) reduction(^ : seen)
    {
        line all = {0};
#pragma omp for schedule(static)
        for (int64_t i = 0; i < lines; i++) {
            line value = second ? first[i] ^ second[i] : first[i];
            if (to)
                to[i] = value;
            all ^= value;
        }
        for (int i = 0; i < 8; i++)
            seen ^= all[i];
    }
    return seen;
}

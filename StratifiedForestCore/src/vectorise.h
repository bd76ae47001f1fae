#pragma once

#include <cstdlib>  // defines __GLIBC__

// Compiles a function twice, with and without AVX2, and picks one when the module loads. Both come
// from one source and neither fuses or reorders arithmetic, so their answers are the same.
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__) && \
    !defined(LANDMARK_DETECTOR_PORTABLE)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

// GCC would unroll a short loop first, and then fail to vectorise it.
#if defined(__GNUC__) && !defined(__clang__)
#define KEEP_LOOP _Pragma("GCC unroll 2")
#else
#define KEEP_LOOP
#endif

inline void prefetch([[maybe_unused]] const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address);
#endif
}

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

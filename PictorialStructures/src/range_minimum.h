#pragma once

#include "volume.h"

namespace pictorial {

// result[x] = the least of values[x + low ... x + high], both ends included; infinity where that
// box misses the volume. The cost does not depend on the box's size. `result` may be `values`.
void range_minimum(const float* values, const Index3& size, const Index3& low, const Index3& high,
                   float* result);

}  // namespace pictorial

// The forward pass of a small 2D U-Net.
#pragma once

#include <vector>

namespace forest {

constexpr int kChannelBlock = 8;

struct Convolution {
  const float* weights;  // [output][input][side][side]
  const float* biases;   // [output]
  int outputs;           // a multiple of kChannelBlock
  int inputs;
  int side;  // 1 or 3
};

// `layers` holds two convolutions for each level going down; for each level going up, one of the
// level below and one of its sum with the skip; and the head. All 3x3 ones are rectified.
// `image` and `answer` are [channel][height][width]; each level halves both sides evenly.
void run_unet(const std::vector<Convolution>& layers, const float* image, int width, int height,
              float* answer);

}  // namespace forest

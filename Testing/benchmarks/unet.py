"""The U-Nets that detection is timed against, in 3D and in 2D."""

import torch
from torch import nn

WIDTHS = {3: (16, 32, 64, 128, 256), 2: (32, 64, 128, 256, 512)}


class UNet(nn.Module):
    def __init__(self, landmarks, axes):
        super().__init__()
        convolution, normalisation, transposed, pooling = (
            getattr(nn, f"{name}{axes}d")
            for name in ("Conv", "BatchNorm", "ConvTranspose", "MaxPool")
        )

        def level(inputs, outputs):
            layers = []
            for width in (inputs, outputs):
                layers += [
                    convolution(width, outputs, 3, padding=1, bias=False),
                    normalisation(outputs),
                    nn.ReLU(inplace=True),
                ]
            return nn.Sequential(*layers)

        widths = WIDTHS[axes]
        self.down, self.pool = nn.ModuleList(map(level, (1, *widths[:-1]), widths)), pooling(2)
        self.widen = nn.ModuleList(transposed(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.up = nn.ModuleList(level(2 * w, w) for w in widths[-2::-1])
        self.head = convolution(widths[0], landmarks, 1)

    def forward(self, volume):
        skips = []
        for level in self.down[:-1]:
            skips.append(level(volume))
            volume = self.pool(skips[-1])
        volume = self.down[-1](volume)
        for widen, level in zip(self.widen, self.up, strict=True):
            volume = level(torch.cat([skips.pop(), widen(volume)], 1))
        return self.head(volume)


def forward_pass(size, landmarks, threads):
    """A function that runs one warmed-up pass. `size` is (i, j, k) or (i, j)."""
    torch.set_num_threads(threads)
    layout = torch.channels_last_3d if len(size) == 3 else torch.channels_last
    network = UNet(landmarks, len(size)).eval().to(memory_format=layout)
    volume = torch.randn(1, 1, *size[::-1]).contiguous(memory_format=layout)

    def run():
        with torch.inference_mode():
            network(volume)

    for _ in range(3):
        run()
    return run

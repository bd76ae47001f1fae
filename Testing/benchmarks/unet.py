"""The 3D U-Net that detection is timed against. Needs PyTorch, which the product does not."""

import torch
from torch import nn

WIDTHS = (16, 32, 64, 128, 256)


def _level(inputs, outputs):
    layers = []
    for width in (inputs, outputs):
        layers += [
            nn.Conv3d(width, outputs, 3, padding=1, bias=False),
            nn.BatchNorm3d(outputs),
            nn.ReLU(inplace=True),
        ]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self, landmarks):
        super().__init__()
        self.down = nn.ModuleList(map(_level, (1, *WIDTHS[:-1]), WIDTHS))
        self.widen = nn.ModuleList(nn.ConvTranspose3d(2 * w, w, 2, 2) for w in WIDTHS[-2::-1])
        self.up = nn.ModuleList(_level(2 * w, w) for w in WIDTHS[-2::-1])
        self.head = nn.Conv3d(WIDTHS[0], landmarks, 1)

    def forward(self, volume):
        skips = []
        for level in self.down[:-1]:
            skips.append(level(volume))
            volume = nn.functional.max_pool3d(skips[-1], 2)
        volume = self.down[-1](volume)
        for widen, level in zip(self.widen, self.up, strict=True):
            volume = level(torch.cat([skips.pop(), widen(volume)], 1))
        return self.head(volume)


def forward_pass(size, landmarks, threads):
    """A function that runs one warmed-up pass. `size` is (i, j, k)."""
    torch.set_num_threads(threads)
    layout = torch.channels_last_3d
    network = UNet(landmarks).eval().to(memory_format=layout)
    volume = torch.randn(1, 1, *size[::-1]).contiguous(memory_format=layout)

    def run():
        with torch.inference_mode():
            network(volume)

    for _ in range(3):
        run()
    return run

"""Training one U-Net with PyTorch, on one thread, and turning it into plain arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from landmark_detector.detection.crops import CELL
from landmark_detector.detection.heat_maps import slice_weights, tissue_outputs
from landmark_detector.training.network.batches import Batch, Batches
from stratified_forest import UNet
from stratified_forest.unet import CHANNEL_BLOCK, layer_shapes

_RATE, _DECAY, _WARM_SHARE = 6e-3, 0.05, 0.05
_HEAT_WEIGHT, _PRESENCE_WEIGHT = 0.15, 0.5
_HEAT_SIGMA = 1.6  # pixels


class TorchUNet(nn.Module):
    """The same as `UNet`, with batch normalisation after each layer of 3 by 3."""

    def __init__(
        self, inputs: int, widths: Sequence[int], outputs: int, rng: np.random.Generator
    ) -> None:
        super().__init__()
        blocks = -(-outputs // CHANNEL_BLOCK)
        self.levels, self.layers = len(widths), nn.ModuleList()
        for shape in layer_shapes(inputs, widths, blocks * CHANNEL_BLOCK):
            wide, narrow, side, _ = shape
            layer = nn.Conv2d(narrow, wide, side, padding=side // 2, bias=side == 1)
            # PyTorch's own generator is shared between threads.
            spread = (narrow * side**2) ** -0.5
            layer.weight.data = torch.from_numpy(rng.normal(0, spread, shape)).float()
            if layer.bias is None:
                self.layers.append(nn.Sequential(layer, nn.BatchNorm2d(wide), nn.ReLU(True)))
            else:
                layer.bias.data.zero_()
                self.layers.append(layer)

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        layers, skips = iter(self.layers), []
        for level in range(self.levels):
            planes = next(layers)(functional.max_pool2d(planes, 2) if level else planes)
            planes = next(layers)(planes)
            skips.append(planes)
        for skip in skips[-2::-1]:
            planes = skip + functional.interpolate(next(layers)(planes), scale_factor=2)
            planes = next(layers)(planes)
        return next(layers)(planes)

    def to_arrays(self) -> UNet:
        self.eval()
        fused = [
            nn.utils.fuse_conv_bn_eval(own[0], own[1]) if isinstance(own, nn.Sequential) else own
            for own in self.layers
        ]
        return UNet(
            tuple(own.weight.detach().half().contiguous().numpy() for own in fused),
            tuple(own.bias.detach().numpy() for own in fused),
        )


@dataclass(frozen=True)
class Descent:
    inputs: int
    widths: tuple[int, ...]
    tissues: int
    landmarks: int
    steps: int
    batch: int

    def run(self, batches: Batches, rng: np.random.Generator, on_step: Callable[[], None]) -> UNet:
        torch.set_num_threads(1)  # More would change the order of sums, and so the answer.
        network = TorchUNet(
            self.inputs, self.widths, self.landmarks + tissue_outputs(self.tissues), rng
        )
        network.to(memory_format=torch.channels_last)
        optimiser = torch.optim.AdamW(network.parameters(), _RATE, weight_decay=_DECAY, fused=True)
        # Half precision is twice as quick where the processor has it, and very slow elsewhere.
        has_half = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        for share in (np.arange(self.steps) + 0.5) / self.steps:
            optimiser.param_groups[0]["lr"] = _RATE * min(share / _WARM_SHARE, 1 - share)
            batch = batches.draw(self.batch)
            cells = functional.pixel_unshuffle(batch.images, CELL)
            with torch.autocast("cpu", torch.bfloat16, has_half):
                answers = network(cells.contiguous(memory_format=torch.channels_last))
            optimiser.zero_grad()
            self._loss(answers.contiguous().float(), batch).backward()
            optimiser.step()
            on_step()
        return network.to_arrays()

    def _loss(self, answers: torch.Tensor, batch: Batch) -> torch.Tensor:
        sizes = [self.landmarks, tissue_outputs(self.tissues)]
        heat, tissues, _ = answers.split([*sizes, answers.shape[1] - sum(sizes)], 1)
        loss = _heat_loss(heat, batch)
        return loss + _tissue_loss(tissues, batch, self.tissues + 1) if self.tissues else loss


def _tissue_loss(logits: torch.Tensor, batch: Batch, classes: int) -> torch.Tensor:
    """Cross-entropy and Dice loss."""
    labels = functional.pixel_unshuffle(batch.tissues[:, None], CELL).flatten(1)[:, None]
    truth = (labels == torch.arange(classes)[:, None]).float()
    logs = logits.reshape(truth.shape).log_softmax(1)
    shares = logs.exp() * (labels >= 0)
    overlaps = (2 * (shares * truth).sum((0, 2)) + 1) / ((shares + truth).sum((0, 2)) + 1)
    return 1 - overlaps[1:].mean() - (logs * truth).mean() * classes


def _heat_loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """A map's softmax says where its landmark lies, and its sum whether that is in this slice."""
    known, points = ~batch.points[..., 0].isnan(), batch.points.nan_to_num()
    heights = points[..., 2].abs()
    logits = logits.flatten(2)
    sums = logits.logsumexp(2)
    presence = functional.binary_cross_entropy_with_logits(
        sums, (1 - heights).clamp(min=0), known.float()
    )
    weights = known * torch.from_numpy(slice_weights(heights.numpy()))
    slices, landmarks = weights.nonzero(as_tuple=True)
    gaps = batch.places.flatten(2)[slices] - points[slices, landmarks, :2, None]
    wanted = (gaps.square().sum(1) / (-2 * _HEAT_SIGMA**2)).clamp(min=-30).exp()
    totals = wanted.sum(1)
    entropies = sums[slices, landmarks] - (wanted * logits[slices, landmarks]).sum(1) / totals
    weights = weights[slices, landmarks] * (totals > 1)  # Otherwise the point is out of the crop.
    place = (weights * entropies).sum() / weights.sum().clamp(min=1)
    return _HEAT_WEIGHT * place + _PRESENCE_WEIGHT * presence

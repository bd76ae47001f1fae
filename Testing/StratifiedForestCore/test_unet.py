from dataclasses import replace

import numpy as np
import pytest
import torch

from landmark_detector.training.network.descent import TorchUNet
from stratified_forest import UNet
from stratified_forest.unet import layer_shapes


def random_unet(rng, inputs, widths, outputs=8):
    shapes = layer_shapes(inputs, widths, outputs)
    return UNet(
        tuple(rng.normal(0, 0.2, shape) for shape in shapes),
        tuple(rng.normal(size=shape[0]) for shape in shapes),
    )


@pytest.mark.parametrize("seed", range(8))
def test_the_arrays_answer_as_pytorch_does(seed):
    rng = np.random.default_rng(seed)
    widths = (8 * rng.integers(1, 4, 1 + seed % 4)).tolist()
    theirs = TorchUNet(widths, int(rng.integers(1, 20)), rng)
    shape = (3, 12, *2 ** (len(widths) - 1) * rng.integers(1, 8, 2))
    images = torch.from_numpy(rng.random(shape, np.float32))
    theirs(images)  # so that batch normalisation has statistics to fold in
    ours = theirs.to_arrays().run(images.numpy())
    wanted = theirs(images).detach().numpy()
    # The weights are stored in half precision.
    np.testing.assert_allclose(ours, wanted, atol=5e-3 * np.abs(wanted).max())


@pytest.mark.native
@pytest.mark.parametrize("seed", range(6))
def test_neither_threads_nor_other_images_change_an_answer(seed):
    rng = np.random.default_rng(seed)
    network = random_unet(rng, 3, (8, 16, 8))
    images = rng.random((5, 3, *4 * rng.integers(1, 12, 2)))
    together = network.run(images, threads=3)
    assert np.ptp(together) > 1
    np.testing.assert_array_equal(together[3], network.run(images[3:4])[0])


def test_layers_and_images_that_do_not_fit_are_refused():
    network = random_unet(np.random.default_rng(0), 3, (8, 16))
    weights, biases = network.weights, network.biases
    for change in (
        {"weights": weights[:-1], "biases": biases[:-1]},
        {"weights": (weights[0], weights[1][:, :4], *weights[2:])},
        {"weights": (*weights[:-1], weights[-1][:5]), "biases": (*biases[:-1], biases[-1][:5])},
        {"weights": (weights[0] * np.nan, *weights[1:])},
        {"biases": (biases[0][:3], *biases[1:])},
    ):
        with pytest.raises(ValueError, match="layer|levels"):
            replace(network, **change)
    for shape in ((1, 2, 4, 4), (1, 3, 5, 4)):
        with pytest.raises(ValueError, match="do not fit"):
            network.run(np.zeros(shape))

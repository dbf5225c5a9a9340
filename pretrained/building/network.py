"""Defines, trains and exports the patch network. Only the rebuild needs PyTorch."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from building.teaching import TrainingTargets
from building.views import PATCH_MARGIN, X_AXIS, Y_AXIS
from wsau_app.core.arrays import FloatArray, PixelArray
from wsau_app.vision.networks.patch_network import (
    HALF_WIDTH,
    INNER_FACE,
    OUTPUT_NAMES,
    PATCH_HEIGHT,
    PIXEL_SIZE,
)

_CHANNEL_COUNT = 24
_CELL_COUNT = 4 * 10
_BATCH_SIZE = 128
_PREDICTION_BATCH_SIZE = 256
_LOG_INTERVAL = 500  # steps
_OCCLUSION_PROBABILITY = 0.3
_SPLICE_PROBABILITY = 0.3
_SPLICE_Y = 0.36
# Occluded fractions of a face region. Between the two, the label is unknown.
_MIN_OCCLUDED_FRACTION = 0.5
_MAX_CLEAR_FRACTION = 0.15
# The fractions of images whose brows, eyes and mouth may have a real occlusion.
_SUSPECT_FRACTIONS = 0.06, 0.06, 0.03


class Network(nn.Module):
    """Processes one half of a face; the other half is mirrored first."""

    def __init__(self, target_count: int) -> None:
        super().__init__()
        # These attribute names are saved in the checkpoints and in the ONNX file.
        self.trunk = nn.Sequential(
            _create_layer(1, 16, stride=2, kernel_size=5),
            _create_layer(16, 32),
            _create_layer(32, 48, stride=2),
            _create_layer(48, 48),
            _create_layer(48, 64, stride=2),
            _create_layer(64, 80),
            _create_layer(80, 80),
        )
        self.map = nn.Sequential(
            nn.Conv2d(80, _CHANNEL_COUNT, 1, bias=False),
            nn.BatchNorm2d(_CHANNEL_COUNT, affine=False),
        )
        # The head for the visibility logits.
        self.doubts = nn.Sequential(
            _create_layer(80, 12, kernel_size=1), nn.Flatten(), nn.Linear(12 * 50, 4)
        )
        # The head for `TrainingTargets.targets`, which is not exported.
        self.taught = nn.Sequential(
            nn.Dropout(0.15), nn.Linear(_CHANNEL_COUNT * _CELL_COUNT, target_count)
        )
        nn.init.zeros_(self.taught[1].weight)

    def forward(self, halves: Tensor) -> tuple[Tensor, Tensor]:
        """The feature maps, and the visibility logits: brow, eye and mouth occluded; inverted."""
        activations = self.trunk(halves)
        return self.map(activations), self.doubts(activations)


class _Batch(NamedTuple):
    patches: Tensor
    targets: Tensor
    weights: Tensor
    occluded_fractions: Tensor
    """View x side x face region."""
    has_synthetic_occlusion: Tensor
    is_inverted: Tensor


def train_network(
    training_targets: TrainingTargets,
    covers: NDArray[np.void],
    step_count: int,
    network: Network | None = None,
    learning_rate: float = 4e-3,
) -> Network:
    """Continue training `network`, or train a new one if it is None."""
    torch.manual_seed(step_count)
    if network is None:
        network = Network(training_targets.targets.shape[1])
        network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(
        network.parameters(), learning_rate, weight_decay=0.08, fused=True
    )
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, learning_rate, total_steps=step_count, pct_start=0.1
    )
    batches = _generate_batches(training_targets, covers, np.random.default_rng(step_count))
    start_s = time.monotonic()
    loss_history = []
    network.train()
    for step in range(step_count):
        losses = _compute_losses(network, next(batches), is_warmed_up=step > step_count / 20)
        optimizer.zero_grad()
        (losses @ torch.tensor([1.0, 2.5, 1.0])).backward()
        optimizer.step()
        scheduler.step()
        loss_history.append(losses.detach())
        if (step + 1) % _LOG_INTERVAL == 0:
            mean_losses = torch.stack(loss_history[-_LOG_INTERVAL:]).mean(0).numpy().round(3)
            elapsed_s = time.monotonic() - start_s
            print(f"Step {step + 1} of {step_count}, {elapsed_s:.0f} s: {mean_losses}", flush=True)
    network.eval()
    return network


def export_network(network: Network, path: Path) -> None:
    example_input = torch.zeros(2, 1, PATCH_HEIGHT, HALF_WIDTH)
    network.to(memory_format=torch.contiguous_format)
    torch.onnx.export(
        network, (example_input,), path, output_names=OUTPUT_NAMES, opset_version=13, dynamo=False
    )


def predict_views(
    network: Network, patches: PixelArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """For each view: its NETWORK block, its visibility logits and its target logits."""
    patches = patches[:, PATCH_MARGIN:-PATCH_MARGIN, PATCH_MARGIN:-PATCH_MARGIN]
    features, visibility_logits, target_logits = [], [], []
    with torch.no_grad():
        for start in range(0, len(patches), _PREDICTION_BATCH_SIZE):
            batch = torch.tensor(patches[start : start + _PREDICTION_BATCH_SIZE]) / 255
            half_maps, half_logits = (
                output.view(2, len(batch), *output.shape[1:])
                for output in network(_split_into_halves(batch))
            )
            feature_maps = half_maps[..., :4].mean(0)
            features.append(feature_maps.permute(0, 3, 2, 1).flatten(1))
            visibility_logits.append(half_logits.amax(0))
            target_logits.append(network.taught(feature_maps.flatten(1) / 4))
    return (
        torch.cat(features).numpy(),
        torch.cat(visibility_logits).numpy(),
        torch.cat(target_logits).numpy(),
    )


def _create_layer(
    input_channels: int, output_channels: int, stride: int = 1, kernel_size: int = 3
) -> nn.Sequential:
    convolution = nn.Conv2d(
        input_channels, output_channels, kernel_size, stride, kernel_size // 2, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channels), nn.ReLU(inplace=True))


def _split_into_halves(patches: Tensor) -> Tensor:
    """Preprocess as `run_patch_network` does. All left halves come first, then the right halves."""
    inner_faces = patches[:, *INNER_FACE]
    mean = inner_faces.mean((1, 2), keepdim=True)
    std = inner_faces.std((1, 2), correction=0, keepdim=True)
    normalized = (patches - mean) / (std + 0.01)
    halves = torch.cat([normalized[:, :, :HALF_WIDTH], normalized.flip(2)[:, :, :HALF_WIDTH]])
    return halves[:, None].contiguous(memory_format=torch.channels_last)


def _compute_losses(network: Network, batch: _Batch, is_warmed_up: bool) -> Tensor:
    """The target, occlusion and inversion losses."""
    with torch.autocast("cpu", torch.bfloat16, torch.cpu._is_avx512_bf16_supported()):
        feature_maps, visibility_logits = network(_split_into_halves(batch.patches))
    half_features = feature_maps[..., :4].float().flatten(1).view(2, _BATCH_SIZE, -1)
    visibility_logits = visibility_logits.float().view(2, _BATCH_SIZE, -1).transpose(0, 1)
    target_logits = network.taught(half_features.mean(0) / 4)
    target_loss_sum = functional.binary_cross_entropy_with_logits(
        target_logits, batch.targets, batch.weights, reduction="sum"
    )
    occlusion_loss = _compute_occlusion_loss(visibility_logits[..., :3], batch, is_warmed_up)
    inversion_loss = functional.binary_cross_entropy_with_logits(
        visibility_logits[..., 3], batch.is_inverted[:, None].expand(-1, 2).float()
    )
    return torch.stack([target_loss_sum / _BATCH_SIZE, occlusion_loss, inversion_loss])


def _compute_occlusion_loss(logits: Tensor, batch: _Batch, is_warmed_up: bool) -> Tensor:
    is_synthetic = batch.has_synthetic_occlusion
    is_occluded = batch.occluded_fractions > _MIN_OCCLUDED_FRACTION
    is_labelled = is_occluded | (batch.occluded_fractions < _MAX_CLEAR_FRACTION)
    # The side of a real occlusion is unknown, so the side with the higher logit is trained.
    is_real_occlusion = is_occluded & ~is_synthetic[:, None, None]
    logits = torch.where(is_real_occlusion, logits.amax(1, keepdim=True), logits)
    is_labelled &= ~batch.is_inverted[:, None, None]
    if is_warmed_up:
        # Some images have real hands or sunglasses, so the highest logits are not trained as clear.
        max_logits = logits.detach().amax(1)
        is_suspect = torch.stack(
            [
                max_logits[:, index] > max_logits[~is_synthetic, index].quantile(1 - fraction)
                for index, fraction in enumerate(_SUSPECT_FRACTIONS)
            ],
            1,
        )
        is_labelled &= is_occluded | ~(is_suspect & ~is_synthetic[:, None])[:, None]
    loss = functional.binary_cross_entropy_with_logits(
        logits, is_occluded.float(), is_labelled.float()
    )
    return loss * 3


def _generate_batches(
    training_targets: TrainingTargets, covers: NDArray[np.void], rng: np.random.Generator
) -> Iterator[_Batch]:
    """Yield randomly sampled and augmented batches indefinitely."""
    cumulative_weights = np.cumsum(training_targets.sampling_weights)
    region_matrix = torch.tensor(training_targets.region_matrix).float()
    is_upper_target = region_matrix[:2].any(0)
    is_lower_target = torch.tensor(training_targets.region_matrix[2])
    y_axis = torch.tensor(Y_AXIS).float()
    while True:
        draws = rng.uniform(0, cumulative_weights[-1], _BATCH_SIZE)
        rows = np.searchsorted(cumulative_weights, draws)
        patches = torch.tensor(training_targets.patches[rows]) / 255
        targets = torch.tensor(training_targets.targets[rows])
        weights = torch.tensor(training_targets.weights[rows])
        is_inverted = torch.tensor(training_targets.is_inverted[rows])
        occlusion_labels = torch.tensor(training_targets.occlusion_labels[rows])
        patches = _randomize_sharpness(patches, torch.tensor(training_targets.is_sharp[rows]), rng)
        skin_level = patches[:, 30:56, 20:52].mean((1, 2), keepdim=True)

        # Splice in another face's lower half, so that no AU is inferred from the other half.
        is_spliced = _draw_uniform(rng, 0, 1) < _SPLICE_PROBABILITY
        is_spliced = is_spliced & ~is_inverted & ~is_inverted.roll(1)
        seam_distances = y_axis - _SPLICE_Y - _draw_uniform(rng, -0.05, 0.05, 1)
        blend = (seam_distances / 0.16 + 0.5).clamp(0, 1)[:, :, None]
        other_patches = (patches * (skin_level.roll(-1, 0) + 0.02) / (skin_level + 0.02)).roll(1, 0)
        patches = torch.lerp(patches, other_patches, blend * is_spliced[:, None, None])
        mouth_labels = occlusion_labels[:, 2]
        occlusion_labels[:, 2] = torch.where(is_spliced, mouth_labels.roll(1), mouth_labels)
        is_replaced = is_spliced[:, None] & is_lower_target
        targets = torch.where(is_replaced, targets.roll(1, 0), targets)
        weights = torch.where(is_replaced, weights.roll(1, 0), weights)
        weights = weights * ~(is_replaced & is_upper_target)

        batch_covers = covers[rng.integers(len(covers), size=_BATCH_SIZE)]
        is_covered = _draw_uniform(rng, 0, 1) < _OCCLUSION_PROBABILITY
        alpha, shade, is_skin, cover_fractions = (
            torch.tensor(batch_covers[field].copy())
            for field in ("alpha", "shade", "is_skin", "hidden")
        )
        ambient_level = (2 * skin_level).sqrt().clamp(0.3, 1)
        light_level = torch.lerp(ambient_level, skin_level, is_skin[:, None, None])
        alpha = alpha * is_covered[:, None, None]
        patches = torch.lerp(patches, shade * light_level, alpha).clamp(0, 1)
        occluded_fractions = cover_fractions * is_covered[:, None, None]

        bounds, is_cut_off = _draw_image_bounds(rng)
        occluded_fractions = torch.maximum(occluded_fractions, _compute_cut_off_fractions(bounds))
        unknown_fraction = (_MAX_CLEAR_FRACTION + _MIN_OCCLUDED_FRACTION) / 2
        real_fractions = occlusion_labels.nan_to_num(unknown_fraction)[:, None]
        occluded_fractions = torch.maximum(occluded_fractions, real_fractions)
        may_be_occluded = occluded_fractions.amax(1) > _MAX_CLEAR_FRACTION
        weights = weights * (may_be_occluded.float() @ region_matrix == 0)

        is_occluded = occluded_fractions.amax((1, 2)) > _MIN_OCCLUDED_FRACTION
        x, y = _draw_sampling_positions(is_occluded, rng)
        patches = _sample_patches(patches, x, y, bounds)

        gamma = _draw_uniform(rng, -0.45, 0.45, 1, 1).exp()
        x_gradient = _draw_uniform(rng, -0.3, 0.3, 1, 1)
        y_gradient = _draw_uniform(rng, -0.2, 0.2, 1, 1)
        patches = (patches + 1e-3) ** gamma * (1 + x_gradient * x + y_gradient * (y - 0.35))
        patches += torch.randn(patches.shape) * skin_level * _draw_uniform(rng, 0, 0.25, 1, 1) ** 2
        yield _Batch(
            patches, targets, weights, occluded_fractions, is_covered | is_cut_off, is_inverted
        )


def _draw_uniform(rng: np.random.Generator, low: float, high: float, *shape: int) -> Tensor:
    """Random values of `shape` for each view in a batch."""
    return torch.tensor(rng.uniform(low, high, (_BATCH_SIZE, *shape)), dtype=torch.float32)


def _randomize_sharpness(patches: Tensor, is_sharp: Tensor, rng: np.random.Generator) -> Tensor:
    """FER has most of the expressions and small faces, so sharpness must not predict neutral."""
    kernel = torch.tensor([1.0, 4, 6, 4, 1]) / 16
    height, width = patches.shape[1], patches.shape[2]
    padded = functional.pad(patches[None], (2, 2, 2, 2), "replicate")[0]
    blurred: Tensor = sum(tap * padded[:, y : y + height] for y, tap in enumerate(kernel))
    blurred = sum(tap * blurred[:, :, x : x + width] for x, tap in enumerate(kernel))
    amount = _draw_uniform(rng, 0, 1)
    amount = torch.where(is_sharp, 1.5 * amount - 0.3, 0.7 - 2.7 * amount).clamp(max=1)
    return torch.lerp(patches, blurred, amount[:, None, None]).clamp(0, 1)


def _draw_image_bounds(rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """View x (left, right, top, bottom) of the image, and whether a bound cuts into the face.

    The other bounds mostly remove only chin or hair.
    """
    is_cut_off = _draw_uniform(rng, 0, 1) < 0.06
    bounds = _draw_uniform(rng, 0.55, 1.3, 4) * torch.tensor([-1, 1, -0.75, 1.7])
    bounds[:, 2:] = torch.stack([_draw_uniform(rng, -0.9, -0.42), _draw_uniform(rng, 1.0, 1.9)], 1)
    edge_indices = torch.tensor(rng.integers(0, 4, _BATCH_SIZE))
    position = _draw_uniform(rng, 0, 1)
    inner_bounds = torch.stack(
        [-0.4 * position, 0.4 * position, -0.3 + 0.6 * position, 0.35 + 0.45 * position], 1
    )
    is_cut_edge = is_cut_off[:, None] & (edge_indices[:, None] == torch.arange(4))
    return torch.where(is_cut_edge, inner_bounds, bounds), is_cut_off


def _compute_cut_off_fractions(bounds: Tensor) -> Tensor:
    """View x side x face region: the approximate fraction that lies outside `bounds`."""
    centre_x = torch.tensor([0.36, 0.35, 0.14])
    centre_y = torch.tensor([-0.25, 0, 0.76])
    x_overhangs = torch.stack([bounds[:, :1] + centre_x, centre_x - bounds[:, 1:2]], 1)
    y_overhangs = torch.maximum(bounds[:, 2:3] - centre_y, centre_y - bounds[:, 3:])
    overhangs = torch.maximum(x_overhangs, y_overhangs[:, None])
    return (_MIN_OCCLUDED_FRACTION + overhangs * 3).clamp(0, 1)


def _draw_sampling_positions(
    is_occluded: Tensor, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """The x and y of each patch pixel with the mesh's jitter, which an occlusion increases."""
    jitter_scale = 1 + 1.2 * is_occluded[:, None, None]
    roll, zoom_x, zoom_y, shift_x, shift_y = (
        _draw_uniform(rng, -limit, limit, 1, 1) * jitter_scale
        for limit in (0.04, 0.05, 0.05, 0.03, 0.035)
    )
    x = torch.tensor(X_AXIS).float()[PATCH_MARGIN:-PATCH_MARGIN][None, None]
    y = torch.tensor(Y_AXIS).float()[PATCH_MARGIN:-PATCH_MARGIN][None, :, None]
    return x * (1 + zoom_x) - roll * y + shift_x, y * (1 + zoom_y) + roll * x + shift_y


def _sample_patches(patches: Tensor, x: Tensor, y: Tensor, bounds: Tensor) -> Tensor:
    """Sample at (`x`, `y`). Outside `bounds` the edge pixels repeat, as outside a real image."""
    left, right, top, bottom = bounds.T[:, :, None, None]
    centre_y = torch.tensor(Y_AXIS).float().mean()
    grid_x = x.clamp(left, right) / len(X_AXIS)
    grid_y = (y.clamp(top, bottom) - centre_y) / len(Y_AXIS)
    grid = torch.stack([grid_x, grid_y], 3) * 2 / PIXEL_SIZE
    return functional.grid_sample(patches[:, None], grid, "bilinear", "border", False)[:, 0]

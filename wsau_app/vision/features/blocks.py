"""Feature blocks, their layout in a vector, and feature values. Depends only on NumPy.

Saved models and baselines refer to blocks by key, so a released block never changes. An improved
block is added with a higher version.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from wsau_app.core.arrays import FloatArray, IntArray
from wsau_app.core.landmarks import AVERAGE_FACE, POINT_GROUPS
from wsau_app.storage.versioned_json import NewerVersionError


@dataclass(frozen=True)
class Grid:
    """Square cells over the left half of the face, each shared with its mirror image."""

    top: float
    cell_size: float
    """The side of a cell, in face coordinates."""
    column_count: int
    row_count: int
    channel_count: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.column_count, self.row_count, self.channel_count

    @property
    def left(self) -> float:
        return -self.column_count * self.cell_size

    @property
    def positions(self) -> FloatArray:
        """Feature x (x, y): the centre of each feature's cell."""
        indices = np.argwhere(np.ones((self.column_count, self.row_count)))
        centres = (indices + 0.5) * self.cell_size + (self.left, self.top)
        return np.repeat(centres, self.channel_count, 0)


@dataclass(frozen=True)
class Block:
    name: str
    version: int
    typical_scale: FloatArray = field(compare=False, repr=False)
    """The approximate variation of each feature across faces and expressions."""
    grid: Grid | None = field(default=None, compare=False, repr=False)

    @classmethod
    def from_grid(cls, name: str, version: int, grid: Grid, typical_scale: float) -> Block:
        return cls(name, version, np.full(len(grid.positions), typical_scale), grid)

    @property
    def key(self) -> str:
        return f"{self.name}/{self.version}"

    @property
    def size(self) -> int:
        return len(self.typical_scale)

    @property
    def positions(self) -> FloatArray:
        """Each feature's position on the average face. Undefined for POSE."""
        return self.grid.positions if self.grid else np.repeat(AVERAGE_FACE, 2, 0)


POINTS = Block(
    "points",
    1,
    np.repeat(
        [(0.02, 0.04), (0.01, 0.035), (0.015, 0.017), (0.025, 0.09)],
        [len(group) for group in POINT_GROUPS.values()],
        axis=0,
    ).ravel(),
)
"""x and y of each of the 49 points."""
GRADIENTS = Block.from_grid("gradients", 1, Grid(-0.36, 0.12, 6, 12, 12), 0.075)
"""A histogram of gradient orientations in each cell."""
NETWORK = Block.from_grid("network", 1, Grid(-0.68, 0.21, 4, 10, 24), 1.0)
"""The last feature map of `pretrained/network1.onnx`."""
POSE = Block("pose", 1, np.ones(5))
"""Low powers of pitch and of |yaw|."""


class Layout:
    """Blocks concatenated in one vector. `layout[block]` is the block's slice."""

    def __init__(self, *blocks: Block) -> None:
        self.blocks = blocks
        offsets = list(accumulate((block.size for block in blocks), initial=0))
        self._slices = {
            block: slice(start, stop)
            for block, (start, stop) in zip(blocks, pairwise(offsets), strict=True)
        }
        self.size = offsets[-1]

    @classmethod
    def from_keys(cls, keys: list[str]) -> Layout:
        if not set(keys) <= BLOCKS_BY_KEY.keys():
            raise NewerVersionError
        return cls(*(BLOCKS_BY_KEY[key] for key in keys))

    @property
    def keys(self) -> list[str]:
        return [block.key for block in self.blocks]

    @cached_property
    def typical_scale(self) -> FloatArray:
        return np.concatenate([block.typical_scale for block in self.blocks], dtype=np.float32)

    def __getitem__(self, block: Block) -> slice:
        return self._slices[block]

    def __iter__(self) -> Iterator[Block]:
        return iter(self.blocks)

    def get_column_indices(self, blocks: Iterable[Block]) -> IntArray:
        return np.concatenate([np.arange(self.size)[self[block]] for block in blocks])


ALL_BLOCKS = Layout(POINTS, GRADIENTS, NETWORK, POSE)
BLOCKS_BY_KEY = {block.key: block for block in ALL_BLOCKS}


@dataclass(frozen=True, eq=False)
class Features:
    """The features of one face, or of many with one row each."""

    layout: Layout
    values: FloatArray

    def __post_init__(self) -> None:
        if self.values.shape[-1:] != (self.layout.size,):
            raise ValueError(
                f"values has shape {self.values.shape}, but the layout has size {self.layout.size}"
            )

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Features:
        return Features(self.layout, self.values[rows])

    def get_block(self, block: Block) -> FloatArray:
        return self.values[..., self.layout[block]]

    def select_values(self, layout: Layout) -> FloatArray:
        """The values of the blocks in `layout`, in its order."""
        if layout.blocks == self.layout.blocks:
            return self.values
        return np.concatenate([self.get_block(block) for block in layout], axis=-1)

    def select_blocks(self, layout: Layout) -> Features:
        return Features(layout, self.select_values(layout))

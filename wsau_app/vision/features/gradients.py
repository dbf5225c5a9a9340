"""Histograms of oriented gradients (HOG) on the frontalized face."""

import cv2
import numpy as np

from wsau_app.core.arrays import FloatArray
from wsau_app.vision.face import BROWS_TO_LIPS_SIDE, BROWS_TO_LIPS_SURFACE, Face

_CELLS_PER_SIDE = 12
_BLOCKS_PER_SIDE = _CELLS_PER_SIDE - 1
_CELL_SIZE = BROWS_TO_LIPS_SIDE // _CELLS_PER_SIDE
_BIN_COUNT = 12
_HOG = cv2.HOGDescriptor(
    _winSize=(BROWS_TO_LIPS_SIDE, BROWS_TO_LIPS_SIDE),
    _blockSize=(2 * _CELL_SIZE, 2 * _CELL_SIZE),
    _blockStride=(_CELL_SIZE, _CELL_SIZE),
    _cellSize=(_CELL_SIZE, _CELL_SIZE),
    _nbins=_BIN_COUNT,
    _gammaCorrection=True,
    _signedGradient=True,
)
_MIRRORED_BINS = (_BIN_COUNT // 2 - 1 - np.arange(_BIN_COUNT)) % _BIN_COUNT
# Along each axis, overlapping HOG blocks hold two copies of every inner cell.
_COPIES_PER_SIDE = 2 * _BLOCKS_PER_SIDE
_CELL_BY_COPY = np.eye(_CELLS_PER_SIDE, dtype=np.float32)[:, (np.arange(_COPIES_PER_SIDE) + 1) // 2]
_AVERAGING_MATRIX = _CELL_BY_COPY / _CELL_BY_COPY.sum(1, keepdims=True)


def compute_gradients(face: Face) -> FloatArray:
    """(The image's left half, its mirrored right half) x column x row x orientation bin."""
    grey = cv2.cvtColor(face.frontalize(BROWS_TO_LIPS_SURFACE), cv2.COLOR_RGB2GRAY)
    # OpenCV orders the blocks, and the cells in a block, column by column.
    blocks = np.reshape(_HOG.compute(grey), (_BLOCKS_PER_SIDE, _BLOCKS_PER_SIDE, 2, 2, _BIN_COUNT))
    copies = blocks.transpose(0, 2, 1, 3, 4).reshape(_COPIES_PER_SIDE, -1)
    columns = (_AVERAGING_MATRIX @ copies).reshape(_CELLS_PER_SIDE, _COPIES_PER_SIDE, -1)
    cells = _AVERAGING_MATRIX @ columns
    middle = _CELLS_PER_SIDE // 2
    return np.array([cells[:middle], cells[: middle - 1 : -1, :, _MIRRORED_BINS]])

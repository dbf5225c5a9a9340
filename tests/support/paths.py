"""The checkout, and the pinned files in it."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
GOLDEN = ROOT / "tests" / "golden"
SAVED = ROOT / "tests" / "saved"

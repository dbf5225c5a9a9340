"""Makes the `building` package importable, as running `pretrained/build.py` does."""

import sys

from tests.support.paths import ROOT

sys.path.append(str(ROOT / "pretrained"))

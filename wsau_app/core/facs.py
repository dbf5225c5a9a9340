"""The known action units, and the face regions that must be visible for each."""

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from wsau_app.core.arrays import BoolArray


class ActionUnit(NamedTuple):
    name: str
    description: str


BLINK = 45
EYES_CLOSED = 43
SPEECH = 50
SCORE_AU_BY_EVENT_AU = {BLINK: EYES_CLOSED, SPEECH: 25}
"""For the AUs that have events but no score, the AU whose score is used."""
SIDED_AUS = (1, 2, 4, 5, 6, 7, 10, 12, 15, 20, EYES_CLOSED)
"""The AUs that each side of the face can show independently."""

FACE_REGIONS = ("brows", "eyes", "mouth")
WITHHOLDING_REASONS = ("covered", "cut_off", "turned", "small", "dark", "blurred")
"""The reasons why a face region cannot be measured."""
WITHHELD_LABELS = (
    *(f"{region}_covered" for region in reversed(FACE_REGIONS)),
    *WITHHOLDING_REASONS[1:],
)
"""The values of the `withheld` column."""
_WITHHELD_DESCRIPTIONS = {
    "cut_off": "partly outside the picture",
    "turned": "head turned too far",
    "small": "face too small",
    "dark": "too dark",
    "blurred": "too blurred",
}
_REGIONS_BY_AU: dict[int, tuple[str, ...]] = {
    **dict.fromkeys((1, 2, 4), ("brows",)),
    **dict.fromkeys((5, 7, *range(41, 47)), ("eyes",)),
    **dict.fromkeys((6, 9), ("eyes", "mouth")),  # the cheeks and the nose lie between them
}

ACTION_UNITS = {
    1: ActionUnit(
        "Inner brow raiser", "The inner ends of the brows lift; the mid-forehead creases."
    ),
    2: ActionUnit("Outer brow raiser", "The outer ends of the brows lift into an arch."),
    4: ActionUnit("Brow lowerer", "The brows pull down and together, with furrows between them."),
    5: ActionUnit("Upper lid raiser", "The eyes open wide and show white above the iris."),
    6: ActionUnit("Cheek raiser", "The cheeks push up and crinkle the skin around the eyes."),
    7: ActionUnit("Lid tightener", "The lower lids tense and rise, narrowing the eyes."),
    9: ActionUnit("Nose wrinkler", "The skin bunches up along the sides and root of the nose."),
    10: ActionUnit("Upper lip raiser", "The upper lip lifts, as in a sneer."),
    11: ActionUnit("Nasolabial deepener", "The fold from nose to mouth corner deepens."),
    12: ActionUnit("Lip corner puller", "The mouth corners move up and outwards, as in a smile."),
    14: ActionUnit("Dimpler", "The mouth corners tighten inwards and dent the cheeks."),
    15: ActionUnit("Lip corner depressor", "The mouth corners turn down."),
    16: ActionUnit("Lower lip depressor", "The lower lip is drawn down and may bare the teeth."),
    17: ActionUnit("Chin raiser", "The chin pushes the lower lip up, as in a pout."),
    18: ActionUnit("Lip pucker", "The lips push forward, as for a kiss."),
    20: ActionUnit("Lip stretcher", "The mouth is pulled sideways, its corners level."),
    22: ActionUnit("Lip funneler", "The lips turn outwards around an open mouth."),
    23: ActionUnit("Lip tightener", "The lips tense and look thinner."),
    24: ActionUnit("Lip pressor", "The lips press against each other."),
    25: ActionUnit("Lips part", "There is a gap between the lips."),
    26: ActionUnit("Jaw drop", "The jaw falls open."),
    27: ActionUnit("Mouth stretch", "The jaw is pulled wide open."),
    28: ActionUnit("Lip suck", "The lips roll in between the teeth."),
    EYES_CLOSED: ActionUnit("Eyes closed", "The lids are shut."),
    BLINK: ActionUnit("Blink", "The lids drop quickly, and rise within half a second."),
    SPEECH: ActionUnit("Speech", "The lips move as in talking, which also moves the mouth's AUs."),
}


def format_au(au: int) -> str:
    """Format `au` as in column names: `AU06`."""
    return f"AU{au:02d}"


def get_action_unit(au: int) -> ActionUnit:
    return ACTION_UNITS.get(au, ActionUnit(f"Action unit {au}", ""))


def parse_au(text: str) -> int | None:
    """Return the number in `AU06`, `au 6` or `6`; None if `text` names no AU."""
    match = re.fullmatch(r"(?:au[ _-]?)?0?([1-9][0-9]?)", text.strip(), re.IGNORECASE)
    return int(match[1]) if match else None


def list_reported_aus(aus: Sequence[int]) -> list[int]:
    """Return a model's `aus`, plus `BLINK` if the model scores eye closure."""
    return [*aus, BLINK] if EYES_CLOSED in aus else list(aus)


def get_required_regions(au: int) -> tuple[str, ...]:
    """Return the face regions that must be visible to measure `au`."""
    return _REGIONS_BY_AU.get(au, ("mouth",) if 8 <= au <= 39 else FACE_REGIONS)


def get_region_matrix(aus: Sequence[int]) -> BoolArray:
    """Region x AU. `is_occluded @ get_region_matrix(aus)` is whether each AU is withheld."""
    return _build_region_matrix(tuple(aus))


@cache
def _build_region_matrix(aus: tuple[int, ...]) -> BoolArray:
    import numpy as np  # `wsau --help` imports this module, and must not load NumPy

    rows = [[region in get_required_regions(au) for au in aus] for region in FACE_REGIONS]
    return np.array(rows, bool)


def list_withheld_labels(reason_flags: BoolArray, aus: Sequence[int] = (1, 5, 12)) -> list[str]:
    """Return the `withheld` column's values. `reason_flags` is reason x face region."""
    is_covered, *other_flags = reason_flags & get_region_matrix(aus).any(1)
    # The network also reports a region as covered if it is dark or outside the image.
    covered_labels = [
        f"{region}_covered"
        for index, region in enumerate(FACE_REGIONS)
        if is_covered[index] and not any(flags[index] for flags in other_flags)
    ]
    other_labels = [
        reason
        for reason, flags in zip(WITHHOLDING_REASONS[1:], other_flags, strict=True)
        if flags.any()
    ]
    return covered_labels[::-1] + other_labels


def format_withheld_labels(labels: Sequence[str]) -> str:
    return ", ".join(_WITHHELD_DESCRIPTIONS.get(label, label.replace("_", " ")) for label in labels)

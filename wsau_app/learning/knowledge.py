"""Prior AU probabilities for each expression, read from a TOML file."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wsau_app.core.arrays import BoolArray, FloatArray
from wsau_app.core.errors import WsauError, convert_os_error
from wsau_app.core.facs import parse_au
from wsau_app.core.paths import RESOURCE_DIRECTORY

NEUTRAL = "neutral"
BUILT_IN_KNOWLEDGE = ("basic", "pain")

ProbabilityInterval = tuple[float, float]
ExpressionPriors = Mapping[str, Mapping[int, ProbabilityInterval]]
"""P(AU | expression), as an interval."""
TYPICAL_AU_INTERVAL: ProbabilityInterval = (0.7, 1.0)
_UNLISTED_AU_INTERVAL: ProbabilityInterval = (0.0, 0.2)
_MAX_FILE_BYTES = 2**20
_ALIASES = {
    "anger": "angry mad",
    "contempt": "contemptuous",
    "disgust": "disgusted disgusting",
    "fear": "fearful afraid scared",
    "happiness": "happy joy joyful smile smiling",
    "neutral": "rest resting",
    "pain": "painful",
    "sadness": "sad",
    "surprise": "surprised",
}
STANDARD_EXPRESSIONS = tuple(_ALIASES)
_NAME_BY_ALIAS = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}


def normalize_expression_name(label: str) -> str:
    """The canonical spelling of `label`: both `Happy` and `happiness` give `happiness`."""
    name = re.sub(r"[\s_-]+", " ", label).strip().casefold()
    return _NAME_BY_ALIAS.get(name, name)


@dataclass(frozen=True)
class Knowledge:
    name: str
    expressions: ExpressionPriors
    aus: tuple[int, ...]

    @property
    def labels(self) -> tuple[str, ...]:
        """The valid expression labels, with neutral last."""
        return (*self.expressions, NEUTRAL)

    @property
    def is_basic(self) -> bool:
        return self.name == "basic"

    def merge_expressions(self, expressions: ExpressionPriors) -> Knowledge:
        aus = tuple(sorted({*self.aus}.union(*expressions.values())))
        return Knowledge(self.name, {**self.expressions, **expressions}, aus)

    def get_intervals(self, aus: Sequence[int]) -> FloatArray:
        """Expression x AU x (low, high)."""
        rows = self.expressions.values()
        return np.array(
            [[row.get(au, _UNLISTED_AU_INTERVAL) for au in aus] for row in rows], dtype=float
        )

    def compute_ranking_mask(self, aus: Sequence[int]) -> BoolArray:
        """Expression x AU x AU: whether the first AU's interval is entirely above the second's."""
        intervals = self.get_intervals(aus)
        return intervals[:, :, None, 0] > intervals[:, None, :, 1]

    def compute_probabilities(self, aus: Sequence[int], default: float) -> FloatArray:
        """Expression x AU: the midpoint of each interval, or `default` for an unlisted AU."""
        is_listed = [[au in row for au in aus] for row in self.expressions.values()]
        return np.where(is_listed, self.get_intervals(aus).mean(2), default)

    def to_table(self) -> dict[str, Any]:
        """The inverse of `from_table`."""
        rows = {
            name: {f"AU{au}": list(interval) for au, interval in row.items()}
            for name, row in self.expressions.items()
        }
        return {"name": self.name, "more_aus": list(self.aus), **rows}

    @classmethod
    def from_table(cls, table: Mapping[str, Any], source: Path) -> Knowledge:
        errors: list[str] = []
        expressions: dict[str, dict[int, ProbabilityInterval]] = {}
        for label, entries in table.items():
            name = normalize_expression_name(label)
            if label in ("name", "more_aus"):
                continue
            if not isinstance(entries, dict):
                errors.append(f"{label}: expected an expression, written as [{label}]")
            elif name == NEUTRAL:
                errors.append(f"[{label}]: is built in and has no AUs; remove this section")
            elif name in expressions:
                errors.append(f"[{label}]: duplicates the expression '{name}'")
            else:
                entry_errors: list[str] = []
                expressions[name] = _parse_intervals(entries, entry_errors)
                errors += [f"[{label}] {error}" for error in entry_errors]
        extra_aus = _parse_au_list(table.get("more_aus", []))
        if extra_aus is None:
            errors.append("more_aus: expected a list of AU numbers")
        if not expressions and not errors:
            errors.append("defines no expression; add a section such as [happiness]")
        if errors:
            raise WsauError("\n".join(f"{source}: {error}" for error in errors))
        aus = tuple(sorted(set(extra_aus or ()).union(*expressions.values())))
        return cls(str(table.get("name", source.stem)), expressions, aus)


def load_knowledge(name_or_file: str | Path = "basic") -> Knowledge:
    """`name_or_file` is `basic`, `pain`, or the path of a knowledge file."""
    path = Path(name_or_file)
    if name_or_file in BUILT_IN_KNOWLEDGE:
        path = RESOURCE_DIRECTORY / "knowledge" / f"{name_or_file}.toml"
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise WsauError(f"{path}: exceeds the 1 MB limit for a knowledge file")
        return Knowledge.from_table(tomllib.loads(path.read_text(encoding="utf-8-sig")), path)
    except OSError as error:
        raise convert_os_error(path, error) from None
    except UnicodeDecodeError:
        raise WsauError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise WsauError(f"{path}: not valid TOML: {error}") from None


def _parse_intervals(
    entries: Mapping[str, Any], errors: list[str]
) -> dict[int, ProbabilityInterval]:
    if any(key.casefold() == "tiers" for key in entries):
        if len(entries) > 1:
            errors.append("tiers: cannot be mixed with probabilities in one expression")
            return {}
        return _parse_tiers(next(iter(entries.values())), errors)
    row: dict[int, ProbabilityInterval] = {}
    for key, value in entries.items():
        bounds = value if isinstance(value, list) else [value, value]
        if (au := parse_au(key)) is None:
            errors.append(f"{key}: not an AU; expected a name such as AU12")
        elif au in row:
            errors.append(f"{key}: is listed twice")
        elif len(bounds) != 2 or not all(map(_is_probability, bounds)):
            errors.append(f"{key}: {value!r} is not a probability from 0 to 1, or a pair of them")
        elif bounds[0] > bounds[1]:
            errors.append(f"{key}: {value!r} must have its lower bound first")
        else:
            row[au] = float(bounds[0]), float(bounds[1])
    if not entries:
        errors.append("lists no AU")
    return row


def _parse_tiers(value: Any, errors: list[str]) -> dict[int, ProbabilityInterval]:
    """Convert tiers to evenly spaced probabilities, all above that of an unlisted AU."""
    tiers = [_parse_au_list(tier) or [] for tier in value] if isinstance(value, list) else []
    levels = np.linspace(0.85, 0.3, len(tiers)).round(4).tolist()
    row = {au: (level, level) for tier, level in zip(tiers, levels, strict=True) for au in tier}
    if not tiers or not all(tiers):
        errors.append("tiers: expected lists of AU numbers, such as [[6, 7], [4]]")
    elif len(row) < sum(map(len, tiers)):
        errors.append("tiers: an AU is listed twice")
    return row


def _is_probability(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1  # `isinstance` would accept a bool


def _parse_au_list(value: Any) -> list[int] | None:
    aus = [parse_au(str(item)) for item in value] if isinstance(value, list) else [None]
    return None if None in aus else [au for au in aus if au]

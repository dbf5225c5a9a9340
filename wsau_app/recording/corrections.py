"""A coder's corrections to one video.

People are identified by face position, not by `face_id`, so corrections survive a new analysis.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

# Values of `Mark.kind`.
EXCLUDED_MARK = "excluded"
TRIAL_MARK = "trial"
NOTE_MARK = "note"
MARKER_MARK = "marker"  # created during a live recording, and saved by `recording.markers`


class Interval(NamedTuple):
    onset_s: float
    offset_s: float


class Mark(NamedTuple):
    """An annotation of an interval of the video, which applies to every face."""

    onset_s: float
    offset_s: float
    kind: str
    text: str = ""


class Anchor(NamedTuple):
    """A point on a person's face, in pixels."""

    time_s: float
    x: float
    y: float


class Edit(NamedTuple):
    """Overrides the model's presence of `au` in an interval. A later edit takes precedence."""

    au: int
    onset_s: float
    offset_s: float
    present: bool


@dataclass(frozen=True)
class PersonCorrections:
    anchors: tuple[Anchor, ...] = ()
    """Every face that contains one of these points is this person."""
    name: str = ""
    baseline_interval: Interval | None = None
    edits: tuple[Edit, ...] = ()

    def merge(self, other: PersonCorrections) -> PersonCorrections:
        """The union of both. In a conflict, `self` takes precedence."""
        return PersonCorrections(
            anchors=self.anchors + other.anchors,
            name=self.name or other.name,
            baseline_interval=self.baseline_interval or other.baseline_interval,
            edits=other.edits + self.edits,
        )


@dataclass(frozen=True)
class Corrections:
    people: tuple[PersonCorrections, ...] = ()
    marks: tuple[Mark, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.people or self.marks)

    def replace_people(self, *replacements: PersonCorrections) -> Corrections:
        """Add `replacements`, and remove each person who has an anchor in common with them."""
        anchors = {anchor for person in replacements for anchor in person.anchors}
        retained = (person for person in self.people if anchors.isdisjoint(person.anchors))
        return replace(self, people=(*retained, *replacements))

    def merge(self, later: Corrections) -> Corrections:
        """The union of both. In a conflict, `later` takes precedence."""
        merged = self
        for person in later.people:
            for earlier in merged.people:
                if not set(earlier.anchors).isdisjoint(person.anchors):
                    person = person.merge(earlier)
            anchors = tuple(dict.fromkeys(person.anchors))
            # Of duplicate edits the last is retained, because order determines precedence.
            edits = tuple(reversed(dict.fromkeys(reversed(person.edits))))
            merged = merged.replace_people(replace(person, anchors=anchors, edits=edits))
        marks = (*(mark for mark in self.marks if mark not in later.marks), *later.marks)
        return replace(merged, marks=marks)

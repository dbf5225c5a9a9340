"""The result of one manifest row."""

import os
from dataclasses import dataclass, field

from wsau_app.core.facs import format_withheld_labels
from wsau_app.study.manifest import ManifestRow
from wsau_app.study.series import RecordingQuality
from wsau_app.study.trial_statistics import MIN_MEASURED_FRACTION, TrialStatistics
from wsau_app.study.trials import Trial

_MIN_REPORTED_FRACTION = 0.05


@dataclass(eq=False)
class RowResult:
    row: ManifestRow
    quality: RecordingQuality = field(default_factory=RecordingQuality)
    trials: list[Trial] = field(default_factory=list)
    trial_source: str = ""
    statistics: TrialStatistics | None = None
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def is_usable(self) -> bool:
        return self.statistics is not None

    @property
    def label(self) -> str:
        participant = self.row.participant or "?"
        return f"participant {participant} (row {self.row.row_number} of the study table)"

    @property
    def messages(self) -> list[str]:
        """`problems` and `notes` without the manifest's directory, because results get shared."""
        prefix = os.path.join(self.row.sheet.path.absolute().parent, "")
        return [message.replace(prefix, "") for message in self.problems + self.notes]

    def add_quality(self, quality: RecordingQuality) -> None:
        self.quality = quality
        self.problems += quality.problems
        self.notes += quality.notes
        was_scored = quality.face_id is not None and quality.excluded_s >= 0  # else it is NaN
        if was_scored and quality.measured_fraction < MIN_MEASURED_FRACTION:
            self.notes.insert(0, _describe_low_coverage(quality))


def _describe_low_coverage(quality: RecordingQuality) -> str:
    fractions = {"no_face_or_no_picture": quality.no_face_fraction, **quality.withheld_fractions}
    causes = ", ".join(
        f"{format_withheld_labels([label])} {fraction:.0%} of the time"
        for label, fraction in fractions.items()
        if fraction >= _MIN_REPORTED_FRACTION
    )
    causes = causes or "all of it is excluded"
    return f"only {quality.measured_fraction:.0%} could be measured: {causes}"

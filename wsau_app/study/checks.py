"""Consistency checks across the rows of a study."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from wsau_app.recording.markers import get_recording_name
from wsau_app.study.manifest import Manifest, find_shared_baselines
from wsau_app.study.row_result import RowResult
from wsau_app.study.trials import NO_CONDITION

_MANIFEST_COLUMN_BY_SYNONYM = {
    **dict.fromkeys(("start", "clock", "offset", "start_time"), "start_s"),
    **dict.fromkeys(("log", "logs", "trial", "trial_log", "events", "logfile"), "trials"),
    **dict.fromkeys(("baseline", "resting", "resting_face", "neutral"), "rest"),
    "face_id": "face",
}


def check_row_consistency(manifest: Manifest, row_results: Sequence[RowResult]) -> None:
    """Append to each result's `problems` and `notes`, and make duplicates unusable."""
    _reject_duplicate_faces(row_results)
    usable = [result for result in row_results if result.is_usable]
    all_rows = [result.row for result in row_results]
    shared_baselines = find_shared_baselines(all_rows, key=lambda row: row.participant)
    sharing_rows = {row for rows in shared_baselines.values() for row in rows}
    conditions = {result: {trial.condition for trial in result.trials} for result in usable}
    any_has_baseline = any(result.quality.baseline_name for result in usable)
    any_has_condition = any(names - {NO_CONDITION} for names in conditions.values())
    for result in usable:
        if result.row in sharing_rows:
            result.notes.append("the same resting face is applied to other participants")
        if any_has_baseline and not result.quality.baseline_name:
            result.notes.append("has no rest of its own, unlike others")
        if any_has_condition and NO_CONDITION in conditions[result]:
            result.notes.append("its trials have no condition, unlike others")
    _check_spellings(conditions)
    _check_spellings({result: {result.row.participant} for result in usable})
    _check_variables(manifest, usable)


def _check_spellings(names_by_result: Mapping[RowResult, set[str]]) -> None:
    """Note the names that differ only in case, or as 1 does from 1.0."""
    spellings_by_key = defaultdict(set)
    for name in set[str]().union(*names_by_result.values()):
        spellings_by_key[name.casefold().removesuffix(".0")].add(name)
    for spellings in spellings_by_key.values():
        if len(spellings) == 1:
            continue
        note = f"{' and '.join(sorted(spellings))} are kept apart, as they are spelt"
        for result, names in names_by_result.items():
            if spellings & names:
                result.notes.append(note)


def _check_variables(manifest: Manifest, row_results: Sequence[RowResult]) -> None:
    """Note a variable that may be a misnamed column, or is empty in some of a person's rows."""
    for key, heading in manifest.variables.items():
        intended_column = _MANIFEST_COLUMN_BY_SYNONYM.get(key)
        is_misnamed = intended_column and intended_column not in manifest.sheet.column_keys
        with_value = {result.row.participant for result in row_results if result.row[key]}
        for result in row_results:
            if result.row[key] and is_misnamed:
                result.notes.append(f"'{heading}' is only a variable; is it {intended_column}?")
            elif not result.row[key] and result.row.participant in with_value:
                note = f"is not pooled with their other rows, which have a '{heading}'"
                result.notes.append(note)


def _reject_duplicate_faces(row_results: Sequence[RowResult]) -> None:
    """Reject a face that two participants claim, and a row that repeats an earlier one's trials."""
    results_by_face = defaultdict(list)
    for result in row_results:
        if result.quality.face_id is not None:
            video_path = result.row.video_path.resolve()
            face_key = video_path.parent, get_recording_name(video_path), result.quality.face_id
            results_by_face[face_key].append(result)
    for (*_, face_id), results in results_by_face.items():
        for index, result in enumerate(results):
            row = result.row
            onsets = _list_onsets(result)
            conflicts = [other for other in results if other.row.participant != row.participant]
            repeats = [other for other in results[:index] if _list_onsets(other) == onsets]
            is_only_explicit_face = row.face and not any(other.row.face for other in conflicts)
            if conflicts and not is_only_explicit_face:
                other_label = conflicts[0].label
                problem = f"face {face_id} is also taken for {other_label}; give each their face"
            elif onsets and repeats and not conflicts:
                problem = f"repeats row {repeats[0].row.row_number}"
            else:
                continue
            result.problems.append(problem)
            result.statistics = None


def _list_onsets(result: RowResult) -> list[float]:
    return [trial.onset_s for trial in result.trials]

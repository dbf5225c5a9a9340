"""Measures a person's baseline from an image, a video or a camera."""

import math
from collections import defaultdict
from collections.abc import Generator, Iterable
from contextlib import closing
from itertools import compress
from pathlib import Path

from wsau_app.analysis.analyzer import Analyzer, compute_prefetch_weight
from wsau_app.analysis.main_face import MainFaceSelector
from wsau_app.analysis.measures.registry import FrameFaces, measure_frames
from wsau_app.core.concurrency import create_thread_pool
from wsau_app.core.errors import UsageError, WsauError
from wsau_app.core.facs import FACE_REGIONS, format_au, format_withheld_labels, list_withheld_labels
from wsau_app.learning.model import Model, get_baseline_model
from wsau_app.media.camera import CameraDevice
from wsau_app.media.feed import LiveFeed
from wsau_app.media.frame import Frame
from wsau_app.media.image import read_image
from wsau_app.media.sources import Source, is_image, parse_camera_index
from wsau_app.media.video import read_video
from wsau_app.recording.baseline import Baseline
from wsau_app.recording.recording import Provenance
from wsau_app.vision.face import Face
from wsau_app.vision.features.blocks import Features
from wsau_app.vision.features.compute import compute_features
from wsau_app.vision.tracking.tracker import Tracker

CAMERA_DURATION_S = 3.0
CLEARLY_PRESENT_SCORE = 0.5  # an AU's threshold is at 0
_MAX_SAMPLE_COUNT = 2000  # above this, frames are subsampled evenly

type _TrackedFrame = tuple[Frame, dict[int, Face]]
type _SamplesByOcclusion = dict[tuple[str, ...], list[Features]]
"""One face's features, grouped by the face regions that were withheld in each frame."""


def calibrate(
    source: Path | str,
    start_s: float = 0,
    end_s: float | None = None,
    face_id: int | None = None,
    video_stream: int | None = None,
) -> Baseline:
    """Measure a person's baseline, which is their neutral face.

    Parameters:
        source: An image, a video, or `camera:N`.
        start_s, end_s: The interval in which the face is neutral; by default all of a video, or
            3 s of a camera.
        face_id: The face to measure; by default the main face of that interval.
        video_stream: The index of the video stream, from 0, in a file that has several.

    Example:
        calibrate("interview.mp4", start_s=0, end_s=0.5).save("anna.wsau-rest")
    """
    if end_s is not None and end_s <= start_s:
        raise UsageError(f"the end time ({end_s} s) must be after the start time ({start_s} s)")
    if is_image(Path(source)) and (start_s or end_s or video_stream):
        raise UsageError(f"{source}: is an image, so it has no start time, end time or stream")
    if parse_camera_index(source) is not None:
        end_s = end_s or start_s + CAMERA_DURATION_S
    with closing(_track_source(source, video_stream)) as tracked:
        return estimate_baseline(str(source), tracked, start_s, end_s or math.inf, face_id)


def estimate_baseline(
    source_name: str,
    tracked: Iterable[_TrackedFrame],
    start_s: float = 0,
    end_s: float = math.inf,
    face_id: int | None = None,
) -> Baseline:
    """The baseline of `face_id` or the main face, from its least occluded frames."""
    provenance = Provenance(Source(source_name), Analyzer().model)
    selector = MainFaceSelector()
    samples: dict[int, _SamplesByOcclusion] = defaultdict(lambda: defaultdict(list))
    withheld_labels: dict[int, list[str]] = {}
    stride = 1
    time_s = None
    for frame, faces in tracked:
        time_s = frame.time_s
        if (time_s or 0) > end_s:
            break
        if time_s is not None and time_s < start_s:
            continue
        measured = measure_frames([FrameFaces.from_frame(frame, faces)], provenance)
        selector.add(measured)
        for row, (tracked_id, face) in enumerate(faces.items()):
            is_withheld = measured["withholding_scores"][row] > 0
            previous_labels = withheld_labels.get(tracked_id, ["turned"])
            withheld_labels[tracked_id] = list_withheld_labels(is_withheld) or previous_labels
            occluded = tuple(compress(FACE_REGIONS, is_withheld.any(0)))
            if face.pose.is_reliable and occluded != FACE_REGIONS and frame.index % stride == 0:
                group = samples[tracked_id][occluded]
                group.append(compute_features(face))
                if len(group) > _MAX_SAMPLE_COUNT:
                    del group[::2]
                    stride *= 2
    if time_s is not None and time_s < start_s:
        raise WsauError(
            f"{source_name}: ends at {time_s:.1f} s, before the start time ({start_s} s)"
        )
    selected_id = selector.face_id if face_id is None else face_id
    if selected_id is None or selected_id not in withheld_labels:
        subject = "no face" if face_id is None else f"no face with id {face_id}"
        raise WsauError(f"{source_name}: {subject} found to measure the baseline from")
    groups = samples[selected_id]
    if not groups:
        cause = format_withheld_labels(withheld_labels[selected_id])
        raise WsauError(f"{source_name}: no baseline can be measured ({cause})")
    occluded = min(groups, key=lambda regions: (len(regions), -len(groups[regions])))
    return Baseline.from_features(groups[occluded], occluded)


def describe_baseline_warnings(baseline: Baseline, model: Model) -> str:
    """A warning if `baseline` is not neutral or is partly occluded, or else ""."""
    baseline_model = get_baseline_model(model)
    is_present = baseline_model.compute_scores(baseline.features) > CLEARLY_PRESENT_SCORE
    is_present &= ~baseline.find_occluded_aus(baseline_model.aus)
    warnings = []
    if au_names := ", ".join(map(format_au, compress(baseline_model.aus, is_present))):
        warnings.append(
            f"This face shows {au_names}. If it is not neutral, these AUs will not be detected."
        )
    if region_names := " and ".join(baseline.occluded_regions):
        warnings.append(f"The {region_names} could not be read, so the AUs there get no baseline.")
    return " ".join(warnings)


def _track_source(source: Path | str, video_stream: int | None) -> Generator[_TrackedFrame]:
    path = Path(source)
    if (camera_index := parse_camera_index(source)) is not None:
        with (
            create_thread_pool() as pool,
            closing(iter(LiveFeed(CameraDevice(camera_index)))) as frames,
        ):
            yield from Tracker(pool).track_frames(frames, lookahead=0)
    elif is_image(path):
        image = read_image(path)
        yield Frame(image), Analyzer().find_image_faces(image)
    else:
        with closing(read_video(path, video_stream)) as frames, create_thread_pool() as pool:
            yield from Tracker(pool).track_frames(pool.prefetch(frames, compute_prefetch_weight))

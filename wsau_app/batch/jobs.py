"""The export job, which writes one table and its companions, and checks of its options."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from wsau_app.analysis.analyzer import Analyzer
from wsau_app.batch.inputs import compute_corrections_digest, describe_sources
from wsau_app.core.concurrency import create_thread_pool
from wsau_app.core.errors import InstallError, OverwriteError, UsageError, WsauError
from wsau_app.core.options import ExportOptions
from wsau_app.core.progress import never_cancel
from wsau_app.export.bundle import Messages, OutputBundle, list_output_paths, list_replaced_paths
from wsau_app.export.companions.writer import CompanionWriter
from wsau_app.export.registry import COMPANION_WRITERS, select_companion_writers
from wsau_app.export.sidecar import Sidecar, iter_matching_sidecars, list_sidecar_paths
from wsau_app.media.sequence import get_header
from wsau_app.media.sources import Source
from wsau_app.recording.recording import Chunks, Recording
from wsau_app.storage.files import StagedFiles, check_not_existing


@dataclass(frozen=True, eq=False)
class ExportJob:
    table_path: Path
    sources: list[Source]
    analyzer: Analyzer
    options: ExportOptions
    overwrite: bool = False
    must_match_directory: bool = False
    """Whether the other tables in the output directory must have the same settings."""
    finished_sidecar: Sidecar | None = None
    """The table's sidecar, if the table is finished and only companions are missing."""

    @cached_property
    def size(self) -> int:
        return sum(source.size for source in self.sources) + 1

    @property
    def settings(self) -> dict[str, Any]:
        return self.analyzer.settings | asdict(self.options)

    @cached_property
    def video_names(self) -> dict[Path | None, str]:
        """Each video's infix in companion file names; empty if the table has only one video."""
        videos = [source for source in self.sources if not source.is_image]
        return {source.path: source.name if len(videos) > 1 else "" for source in videos}

    @cached_property
    def writer_classes(self) -> list[type[CompanionWriter]]:
        """The writers of the companions that are still to be written."""
        requested = select_companion_writers(self.options) if self.video_names else []
        sidecar = self.finished_sidecar
        if sidecar is None:
            return requested
        return [writer for writer in requested if self._list_missing_companions(sidecar, [writer])]

    @property
    def output_paths(self) -> list[Path]:
        """The files that this job adds."""
        if self.finished_sidecar:
            return self._list_missing_companions(self.finished_sidecar, self.writer_classes)
        video_names = self.video_names.values()
        return list_output_paths(self.table_path, self.options, self.writer_classes, video_names)

    def run(self, workers: int | None, progress: Callable[[float], None]) -> Messages:
        try:
            with StagedFiles(self.table_path) as files:
                return self._write_outputs(files, workers, progress)
        except InstallError:
            raise
        except WsauError as error:
            return Messages([str(error)])

    def create_failed_result(self, cause: str) -> Messages:
        return Messages([f"{self.sources[0].label}: {cause}"])

    def _list_missing_companions(
        self, sidecar: Sidecar, writer_classes: list[type[CompanionWriter]]
    ) -> list[Path]:
        existing_paths = set(filter(Path.exists, sidecar.list_companion_paths(self.table_path)))
        video_names = [
            name for path, name in self.video_names.items() if str(path) in sidecar.video_labels
        ]
        _table_path, _sidecar_path, *companion_paths = list_output_paths(
            self.table_path, self.options, writer_classes, video_names
        )
        return [path for path in companion_paths if path not in existing_paths]

    def _write_outputs(
        self, files: StagedFiles, workers: int | None, progress: Callable[[float], None]
    ) -> Messages:
        table_path = self.table_path
        sidecar = Sidecar(self.settings, {})
        # Repeat the plan's checks, because another run may have written files since then.
        existing_sidecar = Sidecar.read(table_path)
        replaced_paths = []
        if self.overwrite:
            replaced_paths = list_replaced_paths(table_path, self.output_paths)
        if existing_sidecar and not table_path.exists():  # an orphaned sidecar may be replaced
            replaced_paths += list_sidecar_paths(table_path)
        if self.finished_sidecar:
            if existing_sidecar != self.finished_sidecar:
                raise WsauError(f"{table_path}: another run of wsau modified it during this run")
            added_flags = {
                name: True
                for name, writer_class in COMPANION_WRITERS.items()
                if writer_class in self.writer_classes
            }
            settings = self.finished_sidecar.settings | added_flags
            sidecar = replace(self.finished_sidecar, settings=settings)
            replaced_paths = list_sidecar_paths(table_path)
        check_not_existing(path for path in self.output_paths if path not in replaced_paths)

        sidecar.corrections_digest = compute_corrections_digest(self.sources)
        sources = self.sources
        if self.finished_sidecar:
            sources = [
                replace(source, label=label)
                for source in sources
                if (label := sidecar.video_labels.get(str(source.path)))
            ]
        bundle = OutputBundle(
            files, table_path, sidecar, self.options, self.writer_classes, self.video_names
        )
        chunks = analyze_sources(sources, self.analyzer, workers, progress)
        with closing(bundle), closing(chunks):
            for chunk in chunks:
                bundle.write(chunk)
            sidecar.inputs = describe_sources(self.sources)
            if bundle.finish():
                try:
                    if self.must_match_directory:
                        self._check_matches_directory()
                except OverwriteError as error:
                    raise files.save_conflicting_files(error) from None
                files.commit(replaced_paths)
        return Messages(sidecar.problems, sidecar.notes)

    def _check_matches_directory(self) -> None:
        """The directory's tables all match each other, so checking one is sufficient."""
        sidecars = iter_matching_sidecars(self.table_path.parent, self.settings)
        for table_path, sidecar in islice(sidecars, 1):
            sidecar.require_current_versions(table_path)


def analyze_sources(
    sources: list[Source],
    analyzer: Analyzer,
    workers: int | None,
    progress: Callable[[float], None],
) -> Chunks:
    """Yield the chunks of each source in order. A bad file yields a chunk with its problem."""
    total_bytes = sum(source.size for source in sources) + 1
    completed_bytes = 0
    current_video_bytes = 0.0

    def report_progress(video_fraction: float | None = None) -> None:
        """Also the cancellation check: without an argument, it repeats the last value."""
        nonlocal current_video_bytes
        if video_fraction is not None:
            current_video_bytes = video_fraction * video.size
        progress((completed_bytes + current_video_bytes) / total_bytes)

    def analyze_image(image: Source) -> list[Recording]:
        return list(analyzer.analyze_or_report(image, 1, never_cancel))

    for are_images, group in groupby(sources, lambda source: source.is_image):
        if are_images:
            with create_thread_pool(workers) as pool:
                for image_chunks in pool.map_ordered(analyze_image, group):
                    yield from image_chunks
                    completed_bytes += image_chunks[0].provenance.source.size
                    report_progress()
            continue
        for video in group:
            with closing(analyzer.analyze_or_report(video, workers, report_progress)) as chunks:
                yield from report_video_progress(chunks, video, report_progress)
            completed_bytes += video.size
            current_video_bytes = 0.0


def report_video_progress(
    chunks: Iterable[Recording], video: Source, progress: Callable[[float], None]
) -> Iterator[Recording]:
    """Yield `chunks` unchanged, and call `progress` with the fraction of `video` covered."""
    for chunk in chunks:
        if chunk:
            completed_frame_count = int(chunk["frame"][-1]) + 1
            progress(min(1, completed_frame_count / max(1, get_header(video).frame_count)))
        yield chunk


def check_format_allows_sources(sources: list[Source], options: ExportOptions) -> None:
    if options.format == "openface" and len(sources) > 1:
        raise UsageError(
            "OpenFace's format has no source column, so it takes one input per table, "
            f"not {len(sources)}; give a directory as the output"
        )


def check_no_companions(options: ExportOptions, advice: str) -> None:
    if names := _list_companion_names(options):
        raise UsageError(f"{' and '.join(names)} can only be written as files; {advice}")


def describe_unused_options(
    sources: list[Source], analyzer: Analyzer, options: ExportOptions
) -> list[str]:
    """A note for each option that does not apply to some of `sources`, or may be unintended."""
    notes = []
    image_count = sum(source.is_image for source in sources)
    video_count = len(sources) - image_count
    companion_names = _list_companion_names(options)
    if image_count and companion_names:
        notes.append(
            f"{' and '.join(companion_names)}: made of videos only, "
            f"so not of {image_count} picture(s); "
            "if they are a video's frames, give their frame rate"
        )
    if video_count > 1 and analyzer.all_baselines:
        baseline_names = [baseline.name for baseline in analyzer.all_baselines.values()]
        notes.append(
            f"{' and '.join(baseline_names)}: applied to all {video_count} recordings, "
            "regardless of who is in them; a study uses a separate baseline for each person"
        )
    has_video_file = any(not (source.is_image or source.image_paths) for source in sources)
    if analyzer.video_stream is not None and not has_video_file:
        notes.append(
            f"video stream {analyzer.video_stream} was selected, but no input is a video file"
        )
    if options.format == "openface":
        if options.points:
            notes.append("points: OpenFace's format always has its 68 points, and no others")
        unsupported = (name for name in ("sides", "expressions") if getattr(options, name))
        notes += [f"{name}: OpenFace's format has no such columns" for name in unsupported]
    return notes


def _list_companion_names(options: ExportOptions) -> list[str]:
    return [name for name in COMPANION_WRITERS if getattr(options, name)]

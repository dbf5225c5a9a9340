"""Plans which tables to write, and checks that no file is lost and no settings are mixed."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from wsau_app.analysis.analyzer import Analyzer
from wsau_app.batch.inputs import compute_corrections_digest, describe_sources, find_sources
from wsau_app.batch.jobs import ExportJob, check_format_allows_sources, describe_unused_options
from wsau_app.core.errors import OverwriteError, UsageError
from wsau_app.core.options import ExportOptions
from wsau_app.core.progress import CancelCheck, never_cancel
from wsau_app.export.bundle import list_replaced_paths
from wsau_app.export.sidecar import Sidecar, iter_matching_sidecars, list_sidecar_paths
from wsau_app.media.sources import Source
from wsau_app.storage.files import check_not_existing, check_not_inputs, check_writable

IMAGE_TABLE_NAME = "pictures.csv"


@dataclass
class Plan:
    jobs: list[ExportJob] = field(default_factory=list)
    finished_jobs: list[ExportJob] = field(default_factory=list)
    """Jobs whose table and companions were all written by an earlier run of the same batch."""
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def is_csv_path(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


def create_plan(
    inputs: Iterable[Path | str],
    output_path: Path,
    analyzer: Analyzer,
    options: ExportOptions,
    overwrite: bool = False,
    check_cancelled: CancelCheck = never_cancel,
) -> Plan:
    """`output_path` is a `.csv` file for a single table, or else a directory of tables."""
    sources, problems = find_sources(inputs, analyzer.frame_rate, analyzer.video_stream)
    plan = Plan(problems=problems, notes=describe_unused_options(sources, analyzer, options))
    output_path = output_path.absolute()
    settings = analyzer.settings | asdict(options)
    is_resuming = not (overwrite or is_csv_path(output_path))
    if is_csv_path(output_path):
        check_format_allows_sources(sources, options)
        sources_by_table = {output_path: sources} if sources else {}
    elif output_path.exists() and not output_path.is_dir():
        raise UsageError(f"{output_path}: is a file; the output must be a directory or end in .csv")
    else:
        sources_by_table = _assign_tables(output_path, sources, options)
    existing_tables = list(iter_matching_sidecars(output_path, settings)) if is_resuming else []
    # A video keeps its table when a file of the same name joins the batch and changes its
    # `Source.name`. Otherwise it would be exported twice.
    table_by_input_path = {sidecar.inputs.get("path"): path for path, sidecar in existing_tables}

    affected_paths: list[Path] = []
    for table_path, table_sources in sources_by_table.items():
        if len(table_sources) == 1:
            table_path = table_by_input_path.get(str(table_sources[0].path), table_path)
        job = ExportJob(table_path, table_sources, analyzer, options, overwrite, is_resuming)
        sidecar = Sidecar.read(table_path)
        if (
            sidecar
            and table_path.exists()
            and not overwrite
            and not sidecar.list_differing_settings(settings)
        ):
            companion_job = replace(job, finished_sidecar=sidecar)
            if sidecar.inputs != describe_sources(table_sources, check_cancelled):
                if is_resuming:
                    plan.problems.append(
                        f"{table_path}: was made from other input files; "
                        "delete it and its companions to export it again"
                    )
                    continue
            elif sidecar.corrections_digest != compute_corrections_digest(table_sources):
                raise OverwriteError(
                    f"{table_path}: was made before the latest corrections in Review"
                )
            elif companion_job.writer_classes:
                sidecar.require_current_versions(table_path)
                plan.jobs.append(companion_job)
                affected_paths += companion_job.output_paths
                continue
            elif is_resuming:
                plan.finished_jobs.append(job)
                plan.problems += sidecar.problems
                plan.notes += sidecar.notes
                continue
        plan.jobs.append(job)
        # An orphaned sidecar may be replaced, but not its companions: an ELAN file may hold edits.
        is_orphaned = sidecar and not table_path.exists()
        orphaned_paths = list_sidecar_paths(table_path) if is_orphaned else []
        replaced_paths = list_replaced_paths(table_path, job.output_paths)
        affected_paths += [path for path in replaced_paths if path not in orphaned_paths]

    source_paths = [path for source in sources for path in source.files]
    check_not_inputs(affected_paths, [*source_paths, *analyzer.input_paths])
    check_not_existing(affected_paths, overwrite)
    if plan.jobs:
        for table_path, sidecar in existing_tables:
            sidecar.require_current_versions(table_path)
        check_writable(plan.jobs[0].table_path)
    return plan


def _assign_tables(
    output_directory: Path, sources: list[Source], options: ExportOptions
) -> dict[Path, list[Source]]:
    """The sources of each table. Images share one table, unless the format is `openface`."""
    sources_by_table: dict[Path, list[Source]] = {}
    for source in sources:
        if source.is_image and options.format == "wsau":
            table_name = IMAGE_TABLE_NAME
        elif source.image_paths:
            table_name = f"{source.name}.frames.csv"
        elif source.file.suffix:
            table_name = f"{source.name}.csv"
        else:
            table_name = f"{source.name}.video.csv"
        sources_by_table.setdefault(output_directory / table_name, []).append(source)
    return sources_by_table

"""Opens the streams that `LiveOptions` asks for, for the window and the command line alike."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from wsau_app.analysis.measures.registry import FrameFaces, measure_frames
from wsau_app.analysis.scoring import Scorer
from wsau_app.core.options import ExportOptions, LiveOptions
from wsau_app.learning.model import Model
from wsau_app.live.marker_inlet import Marker, MarkerInlet
from wsau_app.live.outlets import LslOutlet, OscOutlet, Outlet
from wsau_app.media.sources import Source
from wsau_app.recording.recording import Provenance, Recording


@dataclass
class Streams:
    outlets: list[Outlet] = field(default_factory=list)
    inlet: MarkerInlet | None = None

    def close(self) -> None:
        for stream in filter(None, [self.inlet, *self.outlets]):
            stream.close()


def open_streams(
    options: LiveOptions,
    columns: ExportOptions,
    model: Model,
    on_marker: Callable[[Marker], None],
    consumer_timeout_s: float = 0,
) -> Streams:
    """Open all of them or, on an error, none. LSL waits `consumer_timeout_s` for a receiver."""
    with ExitStack() as on_error:
        streams = on_error.enter_context(closing(Streams()))
        if options.markers:
            streams.inlet = MarkerInlet(options.markers, options.lsl_network, on_marker)
        if options.osc:
            streams.outlets.append(OscOutlet(columns, options.osc))
        if options.lsl:
            outlet = LslOutlet(columns, _create_faceless_chunk(model), options.lsl_network)
            streams.outlets.append(outlet)
            outlet.wait_for_consumers(consumer_timeout_s)
        on_error.pop_all()
    return streams


def _create_faceless_chunk(model: Model) -> Recording:
    """An LSL outlet declares its channels from this, before the first frame."""
    provenance = Provenance(Source("", is_live=True), model)
    chunk = measure_frames([FrameFaces((0, 0, (1, 1), 1e9), {})], provenance)
    return Scorer.create(provenance).score(chunk)

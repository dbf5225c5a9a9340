"""Receives a Lab Streaming Layer marker stream."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from wsau_app.live.outlets import load_lsl

_POLL_INTERVAL_S = 0.1
_MAX_TEXT_LENGTH = 500  # characters


class Marker(NamedTuple):
    counter_s: float
    """As a `perf_counter` time."""
    text: str
    origin: str
    """`key`, or the stream's name."""


class MarkerInlet:
    """Polls on its own thread, and connects whenever a stream named `name` appears."""

    def __init__(self, name: str, on_network: bool, on_marker: Callable[[Marker], None]) -> None:
        self.name = name
        self._on_marker = on_marker
        self._lsl = load_lsl(on_network)
        self.is_connected = False
        self.problem = f"no LSL stream named '{name}' was found, so it gave no markers"
        """Empty once the stream has connected."""
        self.note = ""
        """A disconnection is only a note, because an experiment usually ends first."""
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._poll_streams, name="markers", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(3)

    def _poll_streams(self) -> None:
        resolver = self._lsl.ContinuousResolver(forget_after=2)
        while not self._closing.wait(_POLL_INTERVAL_S):
            matches = [info for info in resolver.results() if info.name() == self.name]
            if info := max(matches, key=lambda info: info.created_at(), default=None):
                if info.nominal_srate() and info.channel_count() > 1:
                    self.problem = f"the LSL stream '{self.name}' carries signals, not markers"
                    continue
                with suppress(RuntimeError, UnicodeError):
                    self._receive_markers(info)
                if self.is_connected and not self._closing.is_set():
                    self.note = (
                        f"the LSL stream '{self.name}' went away at {datetime.now():%H:%M:%S}"
                    )
                self.is_connected = False

    def _receive_markers(self, info: Any) -> None:
        lsl = self._lsl
        previous_text = "0"
        inlet = lsl.StreamInlet(info, recover=False)
        inlet.open_stream(2)
        self.is_connected = True
        self.problem = ""
        inlet.time_correction(5)  # the first call takes half a second
        while not self._closing.is_set() or inlet.samples_available():
            values, timestamp = inlet.pull_sample(_POLL_INTERVAL_S)
            if values is None:
                continue
            text = " ".join(f"{v:.15g}" if isinstance(v, float) else str(v) for v in values)
            # A trigger channel has a regular rate, and a marker is a change to a non-zero value.
            if not (info.nominal_srate() and text in ("0", previous_text)):
                age_s = lsl.local_clock() - (timestamp + inlet.time_correction(5))
                self._on_marker(
                    Marker(time.perf_counter() - age_s, text[:_MAX_TEXT_LENGTH], self.name)
                )
            previous_text = text

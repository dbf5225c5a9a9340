"""Outlets that send each frame's values as they are measured: Lab Streaming Layer and OSC."""

import os
import socket
import stat
import sys
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

import numpy as np

from wsau_app import __version__
from wsau_app.core.arrays import FloatArray
from wsau_app.core.errors import InstallError, UsageError, WsauError
from wsau_app.core.options import ExportOptions
from wsau_app.export.registry import TABLE_FORMATS
from wsau_app.recording.recording import Recording
from wsau_app.storage.csv_text import TEXT_FORMAT

_LOCAL_LSL_CONFIG = """
[ports]
IPv6 = disable
[multicast]
ResolveScope = machine
ListenAddress = 127.0.0.1
Interfaces = {127.0.0.1}
[lab]
KnownPeers = {127.0.0.1}
[log]
level = -3
"""
_FRAME_COLUMNS = ("frame", "time_s", "timestamp")
_IP_BOUND_IF = 25  # macOS's
_lsl_on_network: bool | None = None
"""The mode that liblsl was loaded in. It reads its configuration once per process."""


class Outlet(ABC):
    """`send` never blocks on a receiver."""

    def __init__(self, options: ExportOptions) -> None:
        self._options = options

    @abstractmethod
    def send(self, scored: Recording, capture_counter_s: float, face_id: int | None) -> None:
        """Send one frame. An outlet that carries a single face sends `face_id`."""

    @abstractmethod
    def close(self) -> None: ...

    def _build_numeric_columns(self, scored: Recording) -> tuple[list[str], FloatArray]:
        """The names of the table's numeric columns, and their values as row x column."""
        columns = TABLE_FORMATS[self._options.format](scored, self._options)
        groups = [group for group in columns if group.format != TEXT_FORMAT]
        names = [name for group in groups for name in group.names]
        return names, np.column_stack([group.values for group in groups]).astype(float)


class LslOutlet(Outlet):
    def __init__(self, options: ExportOptions, example: Recording, on_network: bool) -> None:
        super().__init__(options)
        self._lsl = load_lsl(on_network)
        self._on_network = on_network
        self._outlet: Any = None
        self._open_outlet(self._build_numeric_columns(example)[0])

    def wait_for_consumers(self, timeout_s: float) -> None:
        self._outlet.wait_for_consumers(timeout_s)

    def send(self, scored: Recording, capture_counter_s: float, face_id: int | None) -> None:
        if (outlet := self._outlet) is None:
            return
        names, rows = self._build_numeric_columns(scored)
        if names != self._names:  # another model has other AUs
            outlet = self._open_outlet(names)
        if len(face_rows := rows[scored["face_id"] == face_id]):
            sample = face_rows[0]
        else:
            sample = np.where(np.isin(names, _FRAME_COLUMNS), rows[0], np.nan)
            sample[np.equal(names, "success")] = 0
        outlet.push_sample(sample.tolist(), capture_counter_s + self._measure_clock_offset())

    def close(self) -> None:
        self._outlet = None

    def _measure_clock_offset(self) -> float:
        """LSL's clock minus `perf_counter`.

        A thread switch between the two reads can only lower the value, so take the maximum.
        """
        return max(float(self._lsl.local_clock()) - time.perf_counter() for _ in range(3))

    def _open_outlet(self, names: list[str]) -> Any:
        lsl = self._lsl
        self._names = names
        info = lsl.StreamInfo("wsau", "FACS", len(names), lsl.IRREGULAR_RATE, "float32", "wsau")
        info.set_channel_labels(names)
        info.desc().append_child_value("version", __version__)
        try:
            outlet = lsl.StreamOutlet(info)
            if not self._on_network:
                _bind_to_loopback(outlet.get_info().as_xml())
        except (RuntimeError, OSError) as error:
            raise WsauError(f"the LSL stream could not be opened ({error})") from None
        self._outlet = outlet
        return outlet


class OscOutlet(Outlet):
    """One bundle for each face, tagged with the time of capture."""

    def __init__(self, options: ExportOptions, address: str) -> None:
        super().__init__(options)
        host, _, port = address.strip().rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 2**16):
            raise UsageError(
                f"'{address}' is not an OSC address; write it as HOST:PORT, such as 127.0.0.1:9000"
            )
        try:
            candidates = socket.getaddrinfo(host.strip("[]"), int(port), type=socket.SOCK_DGRAM)
            family, kind, _, _, socket_address = min(
                candidates
            )  # IPv4 first, as most receivers have it
            self._socket = socket.socket(family, kind)
        except (OSError, UnicodeError) as error:
            raise WsauError(f"{address}: OSC cannot be sent there ({error})") from None
        self._address: Any = socket_address
        self._socket.setblocking(False)

    def send(self, scored: Recording, capture_counter_s: float, face_id: int | None) -> None:
        from pythonosc.osc_bundle_builder import OscBundleBuilder
        from pythonosc.osc_message_builder import build_msg

        names, rows = self._build_numeric_columns(scored)
        capture_timestamp = time.time() - (time.perf_counter() - capture_counter_s)
        for row_face_id, row in zip(scored["face_id"].tolist(), rows.tolist(), strict=True):
            if row_face_id >= 0:
                bundle = OscBundleBuilder(capture_timestamp)  # type: ignore[arg-type]
                for name, value in zip(names, row, strict=True):
                    bundle.add_content(build_msg(f"/wsau/{row_face_id}/{name}", value))
                with suppress(OSError):
                    self._socket.sendto(bundle.build().dgram, self._address)

    def close(self) -> None:
        self._socket.close()


def load_lsl(on_network: bool) -> Any:
    """The `pylsl` module. On the network it takes the lab's own `lsl_api.cfg`, if there is one."""
    global _lsl_on_network
    if _lsl_on_network not in (None, on_network):
        raise WsauError("restart wsau to open LSL to the network, or to close it again")
    try:
        import pylsl

        if _lsl_on_network is None and not on_network:
            pylsl.set_config_content(_LOCAL_LSL_CONFIG)
    except RuntimeError, OSError, NotImplementedError:
        raise InstallError(
            "liblsl is missing or too old; install version 1.17.7 or later"
        ) from None
    _lsl_on_network = on_network
    return pylsl


def _bind_to_loopback(stream_xml: str) -> None:
    """liblsl serves data on every interface, whatever its configuration, so rebind its ports."""
    if sys.platform == "win32":  # Windows has no such socket option, but its firewall asks
        return
    stream = ElementTree.fromstring(stream_xml)
    ports = [int(stream.findtext(f"v4{kind}_port", "0")) for kind in ("data", "service")]
    for descriptor in map(int, os.listdir("/dev/fd")):
        try:
            if not stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                continue
            duplicate = socket.socket(fileno=os.dup(descriptor))
        except OSError:  # it has been closed since the listing
            continue
        with duplicate:
            if duplicate.family == socket.AF_INET and duplicate.getsockname()[1] in ports:
                if sys.platform == "linux":
                    duplicate.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
                else:
                    duplicate.setsockopt(
                        socket.IPPROTO_IP, _IP_BOUND_IF, socket.if_nametoindex("lo0")
                    )

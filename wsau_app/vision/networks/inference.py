"""Runs MediaPipe's models on LiteRT. No other module imports LiteRT."""

import os
import struct
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, ClassVar

from wsau_app.core.arrays import FloatArray
from wsau_app.core.errors import InstallError
from wsau_app.core.paths import PRETRAINED_DIRECTORY
from wsau_app.vision.networks.tflite import extract_subgraph

MODEL_DIRECTORY = PRETRAINED_DIRECTORY / "mediapipe"
"""Filled by `packaging/hatch_build.py`."""

_BANNER = b"INFO: Created TensorFlow Lite XNNPACK delegate for CPU."


class Network:
    """A stateless model, or its subgraph from the tensors `inputs` to `outputs`.

    It loads on first use. Each concurrent caller gets a single-threaded interpreter of its own.
    """

    _instances: ClassVar[list[Network]] = []
    _creation_lock = threading.Lock()
    _is_banner_pending = True

    def __init__(self, file_name: str, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        self._file_name = file_name
        self._inputs = inputs
        self._outputs = outputs
        self._idle_interpreters: list[Any] = []
        self._instances.append(self)

    def run(self, *inputs: FloatArray) -> list[FloatArray]:
        try:
            interpreter = self._idle_interpreters.pop()
        except IndexError:
            interpreter = self._create_interpreter()
        for tensor, values in zip(self._inputs, inputs, strict=True):
            interpreter.set_tensor(tensor, values)
        interpreter.invoke()
        outputs = [interpreter.get_tensor(tensor) for tensor in self._outputs]
        self._idle_interpreters.append(interpreter)
        return outputs

    @classmethod
    def release_spare_interpreters(cls) -> None:
        """Free the memory of all but one interpreter of each network."""
        for network in cls._instances:
            del network._idle_interpreters[1:]

    @cached_property
    def _model(self) -> bytes:
        model = (MODEL_DIRECTORY / self._file_name).read_bytes()
        return extract_subgraph(model, self._inputs, self._outputs)

    def _create_interpreter(self) -> Any:
        from ai_edge_litert.interpreter import Interpreter  # a cached recording does not need it

        with self._creation_lock, ExitStack() as stack:
            try:
                interpreter = Interpreter(model_content=self._model, num_threads=1)
                if Network._is_banner_pending:
                    stack.enter_context(_filter_banner())
                interpreter.allocate_tensors()
            except (OSError, ValueError, RuntimeError, IndexError, struct.error) as error:
                cause = getattr(error, "strerror", None) or "it is damaged"
                raise InstallError(
                    f"{MODEL_DIRECTORY / self._file_name}: this face model could not be loaded "
                    f"({cause}); reinstall wsau"
                ) from None
            Network._is_banner_pending = False
        return interpreter


@contextmanager
def _filter_banner() -> Iterator[None]:
    """Drop the line that XNNPACK prints once per process, which no LiteRT setting disables.

    Anything else that is written to standard error in the block is forwarded after it.
    """
    with ExitStack() as stack:
        with suppress(OSError):  # no standard error, or no temporary directory
            original = stack.enter_context(open(os.dup(2), "wb", buffering=0))
            captured = stack.enter_context(tempfile.TemporaryFile())

            @stack.callback
            def restore_stderr() -> None:
                os.dup2(original.fileno(), 2)
                captured.seek(0)
                original.writelines(line for line in captured if not line.startswith(_BANNER))

            os.dup2(captured.fileno(), 2)
        yield

import threading

import pytest

from wsau_app.core.concurrency import create_thread_pool


def test_an_interrupt_while_threads_start_stays_an_interrupt(monkeypatch):
    def raise_interrupt(_thread):
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", raise_interrupt)
    with pytest.raises(KeyboardInterrupt), create_thread_pool(2):
        pass

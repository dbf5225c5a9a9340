"""Records a video as if it were a camera."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from wsau_app import Analyzer, ExportOptions
from wsau_app.live.loop import LiveLoop
from wsau_app.live.recorder import Recorder
from wsau_app.media.feed import replay_video


def record_replay(video, table, on_result=lambda *_: None, progress=lambda _: None, **options):
    """`on_result` gets the recorder and each `LiveResult`."""
    analyzer = Analyzer()
    loop = LiveLoop("camera:0", partial(replay_video, video), analyzer)
    recorder = Recorder("camera:0", table, analyzer, ExportOptions(events=True), **options)
    loop.recorder = recorder
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(recorder.run, progress)
        for result in loop.run():
            on_result(recorder, result)
        recorder.stop()
        return future.result()

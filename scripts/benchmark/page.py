"""The latency of the web page's API, against a local `ssed serve`."""

import itertools
import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from scripts.benchmark.context import Benchmark
from scripts.benchmark.inputs import HOUR
from scripts.benchmark.timing import SSED, Measurement, Row, wait_for_process

VIEW_SECONDS = 2, 10, 60, 600, HOUR, 24 * HOUR
POSITIONS = 0.0, 0.3, 0.6, 1.0  # fractions of the recording
WIDTH, HEIGHT = 1300, 300


class Client:
    def __init__(self, url: str) -> None:
        self.url, self._opener = url, build_opener(ProxyHandler({}))

    def post_json(self, name: str, **body: Any) -> bytes:
        request = Request(f"{self.url}api/{name}", json.dumps(body).encode(), {"Content-Type": "application/json"})
        with self._opener.open(request) as response:
            return bytes(response.read())

    def run_detection(self, detector: Path, audio: Path) -> str:
        """Return the route prefix of the review session."""
        self.post_json("detection", detector=str(detector), audio=[str(audio)])
        while (status := json.loads(self.post_json("status")))["jobs"]["detection"]["state"] == "running":
            time.sleep(0.2)
        if not status["session_key"]:
            raise SystemExit(f"the page could not detect: {status['jobs']}")
        return f"sessions/{status['session_key']}"


def time_page(benchmark: Benchmark) -> Iterator[Row]:
    for seconds in (60, round(benchmark.inputs.info.duration)):
        benchmark.reset_and_warm_cache(audio := benchmark.inputs.get_excerpt(seconds).resolve())
        detector, start_time = benchmark.args.detector.resolve(), time.perf_counter()
        arguments = [*SSED, "serve", detector.parent, audio.parent, "--out", benchmark.out, "--no-browser"]
        server = subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        try:
            assert server.stdout
            client = Client(server.stdout.readline().decode().strip())
            views = list(_time_views(client, client.run_detection(detector, audio), seconds))
        finally:
            server.terminate()
        median, slowest = 1000 * statistics.median(views), 1000 * max(views)
        job = f"`serve`, detecting in {seconds:,} s and {len(views)} views"
        measurement = Measurement(*wait_for_process(server, start_time))
        yield Row(job, measurement, f"a view: median {median:.0f} ms, slowest {slowest:.0f} ms")


def _time_views(client: Client, prefix: str, seconds: int) -> Iterator[float]:
    """A view is the scores and events of every class, and then the spectrogram."""
    info = json.loads(client.post_json(f"{prefix}/info"))
    labels, (min_hz, max_hz) = [entry["label"] for entry in info["classes"]], info["frequency_range"]
    for span, position in itertools.product(sorted({min(span, seconds) for span in VIEW_SECONDS}), POSITIONS):
        start, start_time = position * (seconds - span), time.perf_counter()
        view = {"recording_index": 0, "start": start, "end": start + span, "width": WIDTH}
        client.post_json(f"{prefix}/view", labels=labels, **view)
        client.post_json(f"{prefix}/spectrogram", min_hz=min_hz, max_hz=max_hz, height=HEIGHT, **view)
        yield time.perf_counter() - start_time

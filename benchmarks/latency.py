"""How much speed a build keeps when every read from its object store takes 30 ms longer.

    python -m benchmarks.latency PHOTOS [--count 10000] [--delay-ms 30] [--runs 3]

Builds from S3 to S3 on a SeaweedFS of its own, which tests/cluster/run.sh installs. Both sides of
the comparison go through the same relay on loopback, and share the cores with it and the server.
Exits with 1 if less than 70% of the speed is kept.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import statistics
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from benchmarks.measure import Measurement, measure
from benchmarks.workloads import make_workload
from shardmill.storage import locate
from tests.cluster.servers import Seaweed, find_weed

TARGET = 0.7


class Relay:
    """Passes bytes on to a port, and holds back each GET and HEAD request for `delay` seconds."""

    def __init__(self, to_port: int) -> None:
        self.delay = 0.0
        self.reads = 0
        self._to_port = to_port
        self._connections: set[asyncio.Task[None] | None] = set()
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._connect, "127.0.0.1", 0))
        self.port = server.sockets[0].getsockname()[1]
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections.add(asyncio.current_task())  # The loop holds its tasks weakly.
        answers, requests = await asyncio.open_connection("127.0.0.1", self._to_port)
        await asyncio.gather(self._pump(reader, requests), self._pump(answers, writer))
        self._connections.discard(asyncio.current_task())

    async def _pump(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                # A client waits for each answer, so a request always starts a chunk.
                if data.startswith((b"GET /", b"HEAD /")):
                    self.reads += 1
                    await asyncio.sleep(self.delay)
                writer.write(data)
                await writer.drain()
        writer.close()


def upload(folder: Path, server: Seaweed) -> None:
    os.environ.update(server.environment())

    def put(file: Path) -> None:
        locate(file).copy_to(locate("s3://data/photos") / file.relative_to(folder).as_posix())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(put, folder.glob("*/*")))


def build(output: str, count: int, environment: dict[str, str]) -> Measurement:
    shardmill = Path(sys.executable).with_name("shardmill")
    command = [shardmill, "build", "s3://data/photos", output, "--size=224", "--json", "--quiet"]
    run = measure(command, environment)
    if (decoded := json.loads(run.stdout)["decoded"]) != count:
        raise SystemExit(f"The build decoded {decoded} images of {count}.")
    return run


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--delay-ms", type=float, default=30)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    if args.count < 1 or args.runs < 1 or args.delay_ms <= 0:
        parser.error("--count, --runs and --delay-ms must be above 0")
    if find_weed() is None:
        parser.error("SeaweedFS is not installed; tests/cluster/run.sh installs it")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]  # Only the server's own keys, and only its own address.

    runs: dict[float, list[Measurement]] = {0: [], args.delay_ms: []}
    photos = make_workload(args.photos, args.count)
    with tempfile.TemporaryDirectory() as folder, Seaweed(folder) as server:
        server.wait_until_warm()
        upload(photos, server)
        relay = Relay(server.port)
        for number in range(args.runs):
            for delay, results in runs.items():  # in turn, so that both meet the same noise
                relay.delay, relay.reads = delay / 1000, 0
                output = f"s3://data/out-{number}-{delay:g}"
                results.append(build(output, args.count, server.environment(relay.port)))
                print(f"{delay:g} ms: {results[-1].wall:.1f} s, {relay.reads:,} reads", flush=True)

    print(f"\n{args.count:,} photos, S3 to S3, median of {args.runs}\n")
    print("| Added to each read | Seconds | Images/s | CPU ms an image | Peak memory, MB |")
    print("|---|---|---|---|---|")
    walls = {delay: statistics.median(run.wall for run in runs[delay]) for delay in runs}
    for delay, wall in walls.items():
        cpu = statistics.median(run.cpu for run in runs[delay]) / args.count * 1000
        memory = max(run.peak_memory for run in runs[delay]) / 1e6
        print(f"| {delay:g} ms | {wall:.1f} | {args.count / wall:.0f} | {cpu:.1f} | {memory:.0f} |")
    kept = walls[0] / walls[args.delay_ms]
    print(f"\nSpeed kept: {kept:.0%} (target: at least {TARGET:.0%})")
    return 0 if kept >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())

"""A real Jupyter kernel, reached through sockets that have no port."""

import tempfile
import textwrap
from contextlib import contextmanager

from jupyter_client import KernelManager


@contextmanager
def kernel(folder):
    """Gives a function that runs a cell in `folder`, and returns all that it printed."""
    with tempfile.TemporaryDirectory() as sockets:
        manager = KernelManager(kernel_name="python3", transport="ipc", ip=f"{sockets}/kernel")
        manager.connection_file = f"{sockets}/connection.json"
        manager.start_kernel(cwd=str(folder))
        client = manager.blocking_client()
        client.start_channels()

        def execute(code):
            printed = []
            reply = client.execute_interactive(
                textwrap.dedent(code),
                timeout=200,
                output_hook=lambda message: printed.append(message["content"].get("text", "")),
            )["content"]
            assert reply["status"] == "ok", "\n".join(reply["traceback"])
            return "".join(printed)

        try:
            client.wait_for_ready(60)
            yield execute
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)

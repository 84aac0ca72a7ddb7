"""Objects between a process and its child, over a pair of sockets that has no address."""

from __future__ import annotations

import math
import pickle
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_LENGTH_BYTES = 8
_ONE_SECOND = struct.pack("@ll", 1, 0)


class Channel:
    """One end. A message is received in one call, with the interpreter's lock released.

    `multiprocessing`'s connections take the lock for every piece, and copy each.

    Attributes:
        patience: The seconds without a byte going through, after which `TimeoutError` is raised.
            They are counted one by one, so a time for which both ends were suspended is one.
    """

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)  # whatever default timeout the program has set
        for direction in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            end.setsockopt(socket.SOL_SOCKET, direction, _ONE_SECOND)
        self._socket = end
        self.patience = math.inf

    def send(self, message: object) -> None:
        pickled = pickle.dumps(message)
        for data in (len(pickled).to_bytes(_LENGTH_BYTES), pickled):
            left = memoryview(data)
            while left:
                left = left[self._patiently(self._socket.send, left) :]

    def receive(self) -> Any:
        """Raises `EOFError` if the other end has closed."""
        return pickle.loads(self._read(int.from_bytes(self._read(_LENGTH_BYTES))))

    def _read(self, size: int) -> bytes:
        pieces = []
        while size:
            if not (piece := self._patiently(self._socket.recv, size, socket.MSG_WAITALL)):
                raise EOFError
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def _patiently(self, call: Callable[..., T], *arguments: object) -> T:
        waited = 0
        while waited < self.patience:
            with suppress(BlockingIOError):
                return call(*arguments)
            waited += 1
        raise TimeoutError

    def close(self) -> None:
        self._socket.close()

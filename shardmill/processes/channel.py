"""Objects between a process and its child, over a pair of sockets that has no address."""

from __future__ import annotations

import pickle
import socket
from typing import Any

_LENGTH_BYTES = 8


class Channel:
    """One end. A message is received in one call, with the interpreter's lock released.

    `multiprocessing`'s connections take the lock for every piece, and copy each.
    """

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)  # whatever default timeout the program has set
        self._socket = end

    def send(self, message: object) -> None:
        pickled = pickle.dumps(message)
        self._socket.sendall(len(pickled).to_bytes(_LENGTH_BYTES))
        self._socket.sendall(pickled)

    def receive(self) -> Any:
        """Raises `EOFError` if the other end has closed."""
        return pickle.loads(self._read(int.from_bytes(self._read(_LENGTH_BYTES))))

    def _read(self, size: int) -> bytes:
        pieces = []
        while size:
            if not (piece := self._socket.recv(size, socket.MSG_WAITALL)):
                raise EOFError
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def close(self) -> None:
        self._socket.close()

"""Whole messages over one end of a socket pair."""

import contextlib
import socket
import struct

_LENGTH = struct.Struct("!Q")
_MOST_AT_ONCE = 1 << 30  # macOS refuses to move 2 GiB in one call.


class Channel:
    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)  # Overrides any socket.setdefaulttimeout().
        self._end = end

    def send(self, message: bytes) -> None:
        self._end.sendall(_LENGTH.pack(len(message)))
        for start in range(0, len(message), _MOST_AT_ONCE):
            self._end.sendall(memoryview(message)[start : start + _MOST_AT_ONCE])

    def receive(self) -> bytearray:
        """The next message. Raises EOFError if the other end goes away first."""
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        return self._read(length)

    def hang_up(self) -> None:
        """Wakes a thread that is sending or receiving, whoever still holds the other end."""
        with contextlib.suppress(OSError):
            self._end.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._end.close()

    def _read(self, length: int) -> bytearray:
        data = bytearray(length)
        rest = memoryview(data)
        while rest:
            count = self._end.recv_into(rest[:_MOST_AT_ONCE])
            if not count:
                raise EOFError
            rest = rest[count:]
        return data

"""A policy behind a server that speaks openpi's websocket protocol."""

import ipaddress
import os
import socket
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import ServerLost, UserError, first_line
from subgoal_sac.evaluation.policies import protocol
from subgoal_sac.evaluation.policies.interface import ChunkPolicy, Query, as_chunks
from subgoal_sac.evaluation.policies.run import scene_of

KEY_VARIABLE = "OPENPI_API_KEY"
# A server may say how it is to be called, but not what is written or run here.
SERVER_OPTIONS = ("episodes", "execute", "history", "state", "stop_at_success")


def _is_private(url: str) -> bool:
    """Whether what is sent there is encrypted, or stays on this machine."""
    parts = urlsplit(url)
    if parts.scheme == "wss" or parts.hostname == "localhost":
        return True
    try:
        return ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False


class ServerPolicy(ChunkPolicy):
    def __init__(self, url: str, timeout_s: float, send_api_key: bool = False) -> None:
        self.name, self._url, self._timeout_s = url, url, timeout_s
        self._open = ExitStack()
        key, hint = os.environ.get(KEY_VARIABLE), ""
        try:
            if key and not (send_api_key or _is_private(url)):
                key = None
                hint = (
                    f". {KEY_VARIABLE} was not sent, since ws:// is not encrypted. If the server "
                    "needs it, use wss:// or pass --send_api_key."
                )
            link = connect(
                url,
                additional_headers={"Authorization": f"Api-Key {key}"} if key else None,
                compression=None,
                proxy=None,
                open_timeout=timeout_s,
                ping_interval=None,  # a server that is busy with a model answers no pings
                close_timeout=1,
                max_size=protocol.MAX_MESSAGE_BYTES,
            )
            self._link = self._open.enter_context(link)
        except (OSError, ValueError, WebSocketException) as error:
            raise ServerLost(f"Cannot connect to {url}: {first_line(error)}{hint}") from None
        if ours := self._exchange(None).get(protocol.OUR_METADATA):
            self.name, self.env_name, self.looks = ours["name"], ours["env_name"], ours["looks"]
            self.fingerprint = ours.get("fingerprint", "")
            self.options = {k: v for k, v in ours["options"].items() if k in SERVER_OPTIONS}
            self.config = scene_of(ours["config"])
            self.config.pop("env.python", None)  # a server must not choose what runs here

    def sample(self, queries: Sequence[Query], count: int, guidance: float) -> Array:
        chunks = [[self._infer(query) for _ in range(count)] for query in queries]
        return as_chunks(self._url, chunks, (len(queries), count))

    def _infer(self, query: Query) -> Array:
        answer = self._exchange(protocol.pack(protocol.request(query)))
        if "actions" not in answer:
            raise UserError(f"The answer of {self._url} has no 'actions', only {list(answer)}.")
        return as_chunks(self._url, np.asarray(answer["actions"]), ())

    def _exchange(self, message: bytes | None) -> dict[str, Any]:
        late = threading.Event()

        def hang_up() -> None:
            """Sending has no time limit of its own, and waits while the server reads nothing."""
            late.set()
            with suppress(OSError):
                self._link.socket.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(self._timeout_s, hang_up)
        timer.start()
        try:
            if message:
                self._link.send(message)
            answer = self._link.recv()
        except WebSocketException as error:
            slow = f"gave no answer in {self._timeout_s:g} s; see --timeout_s"
            cause = slow if late.is_set() else f"closed the connection ({first_line(error)})"
            raise ServerLost(f"The server {self._url} {cause}.") from None
        finally:
            timer.cancel()
        if isinstance(answer, str):
            raise UserError(f"The server {self._url} failed: {answer.strip()[-2000:]}")
        return protocol.unpack(answer)

    def close(self) -> None:
        self._open.close()

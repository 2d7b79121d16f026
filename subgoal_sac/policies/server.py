"""Offers one of our policies over openpi's websocket protocol."""

import logging
import threading
import time
import zlib
from collections import OrderedDict
from contextlib import closing, suppress
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.sync.server import Server, ServerConnection, serve

from subgoal_sac import seeds
from subgoal_sac.errors import UserError
from subgoal_sac.policies import protocol
from subgoal_sac.policies.interface import ChunkPolicy, Query

log = logging.getLogger(__name__)

MAX_EPISODES = 1024  # for a connection; the protocol never says that one has ended
MAX_ID_LENGTH = 1024


def open_server(policy: ChunkPolicy, host: str, port: int) -> Server:
    lock = threading.Lock()
    about = {key: getattr(policy, key) for key in ("name", "env_name", "looks")}
    about |= {"options": dict(policy.options), "config": dict(policy.config)}

    def handle(link: ServerConnection) -> None:
        with closing(_Session(policy, lock, str(link.id))) as session, suppress(ConnectionClosed):
            link.send(protocol.pack({protocol.OUR_METADATA: about}))
            try:
                for message in link:
                    link.send(protocol.pack(session.answer(protocol.unpack(message))))
            except UserError as error:
                log.warning("Refused a request: %s", error)
                link.send(str(error))
                link.close(CloseCode.INTERNAL_ERROR, "The cause was in the previous frame.")

    return serve(
        handle,
        host,
        port,
        origins=[None],  # a web page in the user's browser is no client
        process_request=_health,
        compression=None,
        ping_interval=None,
        max_size=protocol.MAX_MESSAGE_BYTES,
    )


def _health(link: ServerConnection, request: Request) -> Response | None:
    return link.respond(HTTPStatus.OK, "OK\n") if request.path == "/healthz" else None


class _Session:
    """A connection's episodes, which no other connection can touch."""

    def __init__(self, policy: ChunkPolicy, lock: threading.Lock, name: str) -> None:
        self._policy, self._lock, self._name = policy, lock, name
        self._episodes: OrderedDict[str, tuple[int, Query]] = OrderedDict()  # calls, the latest

    def answer(self, message: dict[str, Any]) -> dict[str, Any]:
        given = str(message.get("episode_id", ""))
        if len(given) > MAX_ID_LENGTH:
            raise UserError(f"An episode_id may have at most {MAX_ID_LENGTH} characters.")
        calls = self._episodes[given][0] if given in self._episodes else 0
        rng = seeds.generator(seeds.Stream.SAMPLER, zlib.crc32(given.encode()), calls)
        query = protocol.query_in(message, f"{self._name}/{given}", int(rng.integers(2**32)))
        with self._lock:
            began = time.perf_counter()
            actions = self._policy.draw([query], 1, 0.0)[0, 0]
            timing = {"infer_ms": 1e3 * (time.perf_counter() - began)}
        pixels = {camera: film[-1:, :1, :1].copy() for camera, film in query.images.items()}
        self._episodes[given] = calls + 1, replace(query, images=pixels)  # enough to end it with
        self._episodes.move_to_end(given)
        self._forget(keep=MAX_EPISODES)
        return {"actions": actions, "server_timing": timing}

    def close(self) -> None:
        self._forget(keep=0)

    def _forget(self, keep: int) -> None:
        while len(self._episodes) > keep:
            with self._lock:
                self._policy.finish(self._episodes.popitem(last=False)[1][1])
            time.sleep(0.001)  # a lock has no queue, so let a waiting client take it

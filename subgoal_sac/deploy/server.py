"""Offers one of our policies over openpi's websocket protocol."""

import logging
import threading
import time
import zlib
from collections import OrderedDict
from contextlib import closing, suppress
from http import HTTPStatus
from typing import Any

from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.sync.server import Server, ServerConnection, serve

from subgoal_sac.core import seeds
from subgoal_sac.core.errors import UserError
from subgoal_sac.evaluation.policies import protocol
from subgoal_sac.evaluation.policies.interface import ChunkPolicy, finite

log = logging.getLogger(__name__)

MAX_EPISODES = 1024  # for a connection; the protocol never says that one has ended
MAX_ID_LENGTH = 1024


def open_server(policy: ChunkPolicy, host: str, port: int) -> Server:
    lock = threading.Lock()
    about = {key: getattr(policy, key) for key in ("name", "fingerprint", "env_name", "looks")}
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
        self._calls: OrderedDict[str, int] = OrderedDict()  # by episode, the latest last

    def answer(self, message: dict[str, Any]) -> dict[str, Any]:
        given = str(message.get("episode_id", ""))
        if len(given) > MAX_ID_LENGTH:
            raise UserError(f"An episode_id may have at most {MAX_ID_LENGTH} characters.")
        episode = f"{self._name}/{given}"
        calls = self._calls.pop(episode, 0)
        self._calls[episode] = calls + 1
        self._forget(keep=MAX_EPISODES)
        rng = seeds.generator(seeds.Stream.SAMPLER, zlib.crc32(given.encode()), calls)
        query = protocol.query_in(message, episode, int(rng.integers(2**32)))
        with self._lock:
            began = time.perf_counter()
            actions = self._policy.sample([query], 1, 0.0)[0, 0]
            timing = {"infer_ms": 1e3 * (time.perf_counter() - began)}
        return {"actions": finite(self._policy.name, actions), "server_timing": timing}

    def close(self) -> None:
        self._forget(keep=0)

    def _forget(self, keep: int) -> None:
        with self._lock:
            while len(self._calls) > keep:
                self._policy.forget(self._calls.popitem(last=False)[0])

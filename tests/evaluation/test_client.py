"""Our client, against loopback servers that answer as openpi's does, or badly."""

import threading
from contextlib import contextmanager, suppress
from unittest import mock

import numpy as np
import pytest
from common import SLIDER
from openpi_client import msgpack_numpy
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from subgoal_sac.api import UserError, evaluate
from subgoal_sac.evaluation.policies import client, protocol
from subgoal_sac.evaluation.policies.client import ServerPolicy
from subgoal_sac.evaluation.policies.interface import Query

QUERY = Query(
    "7", "go", dict.fromkeys("abc", np.zeros((1, 8, 8, 3), np.uint8)), np.ones((1, 14)), 0
)


@contextmanager
def server(answer):
    def handle(link):
        with suppress(ConnectionClosed):
            link.send(msgpack_numpy.packb({}))
            for message in link:
                answer(link, msgpack_numpy.unpackb(message))

    with serve(handle, "127.0.0.1", 0) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{running.socket.getsockname()[1]}"


def test_requests_and_answers_are_in_openpis_own_encoding():
    requests = []

    def answer(link, request):
        requests.append(request)
        link.send(msgpack_numpy.packb({"actions": np.tile(np.float32([6, 0]), (10, 1))}))

    with server(answer) as url:
        assert evaluate(url, SLIDER, episodes=1, image_size=224)["success_rate"] == 1
    assert (requests[0]["observation/image"].shape, requests[0]["prompt"]) == (
        (224, 224, 3),
        "slider",
    )


def test_three_cameras_take_alohas_layout():
    request = msgpack_numpy.unpackb(protocol.pack(protocol.request(QUERY)))
    assert (request["images"]["cam_right_wrist"].shape, request["state"].shape) == (
        (3, 8, 8),
        (14,),
    )
    assert [film.shape for film in protocol.query_in(request, "", 0).images.values()] == [
        (1, 8, 8, 3)
    ] * 3


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda link, _: None, "no answer in 0.5 s"),
        (lambda link, _: link.close(), "closed the connection"),
        (lambda link, _: link.send("Traceback:\nKeyError: 'state'"), "KeyError: 'state'"),
        (lambda link, _: link.send(b"\xc1"), "not a binary msgpack map"),
        (lambda link, _: link.send(msgpack_numpy.packb({"action": 1})), "no 'actions'"),
    ],
)
def test_a_slow_dead_or_erring_server_is_named(answer, message):
    with server(answer) as url:
        policy = ServerPolicy(url, timeout_s=0.5)
        with pytest.raises(UserError, match=message):
            policy.sample([QUERY], 1, 0)
        policy.close()
    with pytest.raises(UserError, match="Cannot connect"):
        ServerPolicy(url, timeout_s=0.5)


@pytest.mark.parametrize(
    ("url", "asked", "sent"),
    [
        ("ws://robot.invalid:8000", False, False),
        ("ws://localhost.invalid", False, False),
        ("ws://robot.invalid:8000", True, True),
        ("wss://robot.invalid", False, True),
        ("ws://localhost:8000", False, True),
        ("ws://[::1]:8000", False, True),
    ],
)
def test_the_api_key_is_not_sent_in_clear_text_unasked(monkeypatch, url, asked, sent):
    connect = mock.Mock(side_effect=OSError("refused"))  # No socket is opened.
    monkeypatch.setattr(client, "connect", connect)
    monkeypatch.setenv("OPENPI_API_KEY", "secret")
    with pytest.raises(UserError) as refusal:
        evaluate(url, SLIDER, **({"send_api_key": True} if asked else {}))
    assert ("secret" in str(connect.call_args)) == sent
    assert ("--send_api_key" in str(refusal.value)) != sent

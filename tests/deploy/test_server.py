"""What our server keeps of its clients, with a policy that only takes notes."""

import threading
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest

from subgoal_sac.core.errors import UserError
from subgoal_sac.deploy.server import open_server
from subgoal_sac.evaluation.policies.client import ServerPolicy
from subgoal_sac.evaluation.policies.interface import ChunkPolicy, Query

PICTURE = np.zeros((1, 512, 512, 3), np.uint8)


class Notes(ChunkPolicy):
    name = "notes"

    def __init__(self):
        self.episodes, self.all_ended = set(), threading.Event()

    def sample(self, queries, count, guidance):
        self.episodes.add(queries[0].episode_id)
        return np.zeros((1, 1, 1, 2))

    def forget(self, episode_id):
        self.episodes.remove(episode_id)
        if not self.episodes:
            self.all_ended.set()

    def finish(self, last):
        raise AssertionError("That encodes a frame, while other clients wait.")


@contextmanager
def client_of(policy):
    with open_server(policy, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        client = ServerPolicy(f"ws://127.0.0.1:{server.socket.getsockname()[1]}", timeout_s=60)
        yield lambda episode: client.sample([query(episode)], 1, 0)
        client.close()


def query(episode):
    return Query(str(episode), "", {"front": PICTURE}, np.zeros((1, 4)), 0)


def test_no_picture_is_kept_for_an_episode_and_closing_ends_them_all():
    policy = Notes()
    with client_of(policy) as ask:
        tracemalloc.start()
        for episode in range(50):
            ask(episode)
        kept, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert len(policy.episodes) == 50
    assert kept < 10 * PICTURE.nbytes
    assert policy.all_ended.wait(60)


def test_an_episode_id_cannot_be_of_any_length():
    with client_of(Notes()) as ask, pytest.raises(UserError, match="at most 1024 characters"):
        ask("x" * 1025)


def test_no_action_that_is_not_finite_is_served():
    policy = Notes()
    policy.sample, policy.forget = lambda *_: np.full((1, 1, 1, 2), np.inf), lambda _: None
    with client_of(policy) as ask, pytest.raises(UserError, match="not finite"):
        ask(0)

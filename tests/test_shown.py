import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.training.shown import retell


def test_a_demo_is_retold_at_the_agents_pace():
    config = Config(action_repeat=2, chunk_len=3, action_execute_dim=2)
    times = np.arange(8.0)[:, None]
    episode = retell(0, times, -times, times[:-1] / 10, config)
    assert np.ravel(episode.features).tolist() == [0, 4, 7]
    assert np.ravel(episode.hand).tolist() == [0, -4, -7]
    np.testing.assert_allclose(episode.actions, [[0.05, 0.25, 0.45], [0.45, 0.6, 0.6]])
    assert (episode.sim_steps, episode.successes) == ([4, 3], [0, 1])

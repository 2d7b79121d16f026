import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st

from subgoal_sac.api import RewardWrapper, SubgoalProgress, UserError, VectorRewardWrapper, make_env
from subgoal_sac.rewards import prediction

pytestmark = pytest.mark.slow

FRAME = gymnasium.spaces.Box(0, 255, (1, 1, 3), np.uint8)


class Clock(gymnasium.Env):
    """A frame shows its episode, its time and its camera."""

    observation_space = gymnasium.spaces.Dict(front=FRAME, side=FRAME)
    action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, length):
        self.length, self.episode = length, 0

    def reset(self, *, seed=None, options=None):
        self.episode, self.time = self.episode + 1, -1
        return self.step(0)[0], {}

    def step(self, action):
        self.time += 1
        front, side = np.uint8([[[[self.episode, self.time, camera]]] for camera in (0, 1)])
        ended = self.time == self.length
        return {"front": front, "side": side}, float(ended), ended, False, {"success": ended}


class Model:
    """Progress is a tenth of the time, and 0.2 more from the side. Success comes at time 3."""

    def __init__(self):
        self.calls, self.observed = [], []

    def __call__(self, histories, texts):
        films = [history[:, 0, 0].astype(int) for history in histories]
        self.calls.append(films)
        return [f[-1, 1] / 10 + f[-1, 2] / 5 for f in films], [f[-1, 1] >= 3 for f in films]

    def observe(self, frames, successes):
        self.observed.append((frames[:, 0, 0, 1].tolist(), successes.tolist()))


def episode(env):
    env.reset()
    steps = [env.step(0)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(0))
    return steps


@pytest.mark.parametrize(
    ("options", "rewards"),
    [
        ({}, [0.2, 0.3, 0.4]),
        ({"cameras": ["front"]}, [0.1, 0.2, 0.3]),
        ({"relative": True}, [0.2, 0.1, 0.1]),
        ({"mode": "add"}, [0.2, 0.3, 1.4]),
        ({"mode": "add", "shift_env_reward": True}, [-0.8, -0.7, 0.4]),
        ({"mode": "report"}, [0, 0, 1]),
    ],
)
def test_rewards_of_a_worked_episode(options, rewards):
    env = RewardWrapper(Clock(3), Model(), **options)
    for _ in range(2):
        assert [step[1] for step in episode(env)] == pytest.approx(rewards)


class ClockWithParts(Clock):
    def step(self, action):
        *rest, info = super().step(action)
        return *rest, {"is_success": {"grasp": True, "task": info["success"]}}


@pytest.mark.parametrize("vector", [False, True])
def test_success_that_is_a_dict_is_read_from_its_task(vector):
    model = Model()
    if vector:
        envs = gymnasium.vector.SyncVectorEnv([lambda: ClockWithParts(2)])
        env = VectorRewardWrapper(envs, model, cameras=["front"])
    else:
        env = RewardWrapper(ClockWithParts(2), model, cameras=["front"])
    env.reset()
    for _ in range(2):
        env.step([0] if vector else 0)
    assert model.observed == [([0, 1, 2], [False, False, True])]


def test_frames_span_the_episode_and_info_has_each_camera():
    info = episode(RewardWrapper(Clock(9), model := Model(), max_frames=4))[-1][-1]
    assert model.calls[-1][0][:, 1].tolist() == [0, 3, 6, 9]
    assert model.observed[0] == ([*range(10)], [False] * 9 + [True])
    wanted = {"env_reward": 1, "progress": 1, "progress/side": 1.1, "success_probability/front": 1}
    assert {key: info[key] for key in wanted} == pytest.approx(wanted)


def test_a_majority_of_estimates_truncates():
    steps = episode(RewardWrapper(Clock(9), Model(), stop_votes=3))
    assert (len(steps), *steps[-1][2:4]) == (4, False, True)


@pytest.mark.parametrize("votes", [0, 2])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_vector_wrapper_agrees_and_no_history_crosses_an_end(mode, votes):
    lengths, options, model = (
        (2, 4, 5, 7),
        {"relative": True, "mode": "add", "stop_votes": votes},
        Model(),
    )
    inner = SyncVectorEnv([lambda n=n: Clock(n) for n in lengths], autoreset_mode=mode, copy=False)
    envs, found = VectorRewardWrapper(inner, model, **options), [[] for _ in lengths]
    envs.reset()
    ended = np.zeros(len(lengths), bool)
    for _ in range(25):
        resting = ended & (mode == AutoresetMode.NEXT_STEP)
        _, rewards, terminated, truncated, infos = envs.step(np.zeros(len(lengths), int))
        ended = terminated | truncated
        assert not (rewards[resting].any() or ended[resting].any())
        for env in np.flatnonzero(~resting):
            found[env].append((rewards[env], terminated[env], truncated[env]))
        if mode == AutoresetMode.SAME_STEP and ended.any():
            assert infos["_final_obs"].tolist() == ended.tolist()
        if mode == AutoresetMode.DISABLED and ended.any():
            envs.reset(options={"reset_mask": ended})
    for length, steps in zip(lengths, found, strict=True):
        alone = [step[1:4] for step in episode(RewardWrapper(Clock(length), Model(), **options))]
        assert steps == (alone * 25)[: len(steps)]
    assert len(model.calls) <= 25
    for film in (film for call in model.calls for film in call):
        assert (len(set(film[:, 0])), film[:, 1].tolist()) == (1, [*range(len(film))])


@given(st.integers(1, 3000))
def test_a_long_history_stays_small_and_even(length):
    history = prediction.History([0], max_frames=8)
    for time in range(1, length + 1):
        history.add([time], False)
    times = [time for (time,) in history.views]
    assert len(times) <= prediction.KEPT_FRAMES + 1
    assert (times[0], times[-1], len(set(np.diff(times[:-1]))) <= 1) == (0, length, True)
    assert len(times) > min(length, prediction.KEPT_FRAMES // 2 - 1)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda *_: [0.5], {}, "must return"),
        (lambda *_: ([np.nan, 0], None), {}, "finite"),
        (lambda *_: ([0, 0], None), {"stop_votes": 2}, "estimates success"),
        (Model(), {"cameras": ["top"]}, "It has: front, side"),
        (Model(), {"mode": "swap"}, "mode='swap'"),
    ],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(UserError, match=message):
        episode(RewardWrapper(Clock(3), model, **options))


@pytest.mark.filterwarnings("ignore:.*(unwrapped version|not having a spec)")
def test_our_model_passes_check_env_and_learns_from_failures(tmp_path):
    config = {"render.image_size": 64, "demos.cache_dir": str(tmp_path), "demos.episodes": 3}
    config |= {"encoder.name": "timm/resnet18.a1_in1k", "embedding.fit_updates": 200}
    model = SubgoalProgress.from_demos(env_name="door-open", config=config)
    frames = np.load(next(tmp_path.glob("*/episode_00000.npz")))["frames"]
    progress, success = model([frames[:1], frames[: len(frames) // 2], frames], [""] * 3)
    assert progress == pytest.approx([0, 0.5, 1], abs=0.25)
    assert success.round().tolist() == [0, 0, 1]
    with make_env("door-open", config=config | {"episode_length": 60}) as plain:
        check_env(plain)
        check_env(RewardWrapper(plain, model, mode="add"))
        env, returns = RewardWrapper(plain, model), []
        for _ in range(6):
            env.reset(seed=0)
            returns.append(sum(env.step(np.float32([-1, -0.3, 0.5, 0]))[1] for _ in range(15)))
    assert returns[-1] < returns[0] / 2, "waving in the air paid, until it was seen to fail"

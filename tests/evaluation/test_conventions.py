import json
from contextlib import closing

import mujoco
import numpy as np
import pytest

from subgoal_sac.config import Config
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import EnvSpec
from subgoal_sac.envs.adapters.metaworld import MetaWorld, stock_env
from subgoal_sac.evaluation.conventions import Conventions
from subgoal_sac.evaluation.policies.options import PRESETS, Options

pytestmark = pytest.mark.slow


def conventions(task="Lift", width=7, **options):
    return Conventions(Options(**options), task, EnvSpec(-np.ones(width), np.ones(width)))


def test_openvla_sees_a_mirrored_crop_and_its_gripper_is_turned_round():
    frames = np.zeros((1, 256, 256, 3), np.uint8)
    frames[:, :6], frames[:, 20:60, 20:60] = 90, 255  # a rim, and a square at the top left
    openvla = conventions(**PRESETS["openvla"])
    (image,) = openvla.images(frames)
    assert (image.shape, image[0].max(), image[30, -30, 0]) == ((224, 224, 3), 0, 255)
    actions = np.zeros((3, 7))
    actions[:, -1] = 1, 0.6, 0.1
    assert openvla.for_simulator(actions)[:, -1].tolist() == [-1, -1, 1]


@pytest.mark.parametrize("camera", ["corner4", "corner", "gripperPOV"])
def test_rotate_turns_metaworlds_own_picture_whichever_way_up_it_is(camera):
    stock = stock_env("reach", render_mode="rgb_array", camera_name=camera, width=64, height=64)
    stock.seed(1)
    stock.reset()
    mujoco.mj_kinematics(stock.model, stock.data)
    raw = stock.render()
    stock.close()
    settings = Config(render={"quality": "stock", "image_size": 64}).env_settings("reach")
    with closing(MetaWorld(settings)) as ours:
        ours.reset(1)
        frame = ours.render(camera)
    (image,) = conventions("reach", 4, rotate=True).images(frame[None], camera)
    np.testing.assert_array_equal(image, raw[::-1, ::-1])


def test_6d_rotations_become_axis_angles_for_each_arm():
    quarter_turn, none = [0, -2, 0, 1, 0.5, 0], [1, 0, 0, 0, 1, 0]
    actions = np.array([[1, 2, 3, *quarter_turn, 0.5, 4, 5, 6, *none, -0.5]])
    two_arms = conventions("TwoArmLift", 14, actions="absolute_6d", invert_gripper=True)
    expected = [1, 2, 3, 0, 0, np.pi / 2, -0.5, 4, 5, 6, 0, 0, 0, 0.5]
    assert two_arms.for_simulator(actions)[0] == pytest.approx(expected)
    with pytest.raises(UserError, match="neither zero nor parallel"):
        two_arms.for_simulator(0 * actions)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_bounds_restore_actions_and_normalise_states(tmp_path, encoding):
    action = {"min": [0, 0], "max": [8, 8], "q01": [2, 2], "q99": [4, 4], "mask": [True, False]}
    state = {"min": [0], "max": [10], "q01": [0], "q99": [2]}
    stats = {"other": {"action": {}}, "mine": {"action": action, "proprio": state}}
    (path := tmp_path / "stats.json").write_text(json.dumps(stats), encoding)
    for normalisation, raw, seen in (("min_max", 6, 0), ("quantile", 3.5, 1)):
        ours = conventions(width=2, normalisation=normalisation, stats=str(path), stats_key="mine")
        assert ours.raw_actions("it", np.array([[0.5, 0.5]]))[0] == pytest.approx([raw, 0.5])
        assert ours.state(np.array([[5.0]]))[0] == pytest.approx([seen], abs=1e-6)
    with pytest.raises(UserError, match="one of other, mine"):
        conventions(normalisation="min_max", stats=str(path))


def test_the_zeros_that_pad_bounds_are_dropped_and_real_bounds_are_not(tmp_path):
    padded = {"q01": [2, 2] + [0] * 30, "q99": [4, 4] + [0] * 30}
    stats = {"norm_stats": {"state": padded, "actions": padded}}
    (path := tmp_path / "norm_stats.json").write_text(json.dumps(stats))
    options = {"normalisation": "quantile", "stats": str(path)}
    ours = conventions(width=2, **options)
    for width in 2, 32:
        assert ours.raw_actions("it", np.zeros((1, width)))[0] == pytest.approx([3, 3])
    assert ours.state(np.array([[2.0, 4.0]]))[0] == pytest.approx([-1, 1])
    with pytest.raises(UserError, match="bounds for 32 values, not 1"):
        conventions(width=1, **options)
    with pytest.raises(UserError, match="no data set 'libero'"):
        conventions(width=2, stats_key="libero", **options)

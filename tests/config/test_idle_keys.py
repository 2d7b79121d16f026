from fnmatch import fnmatch

import my_simulator
import pytest
from common import ROOT
from toy import BLIND, TASK, small

from subgoal_sac import api
from subgoal_sac.config import Config, flatten
from subgoal_sac.config.fields import Section
from subgoal_sac.config.idle_keys import check_keys_act
from subgoal_sac.config.loading import FIELDS, load_config

# These only size a fit or name a folder, or act once a planner, a task or a GPU is added.
DORMANT = "*_updates *_frequency *_dir switch.guard switch.redraws planner.text_encoder cudnn_*"


def checked(**keys):
    check_keys_act(load_config(None, keys).for_task("door-open"))


@pytest.mark.parametrize("path", sorted((ROOT / "configs").rglob("*.py")), ids=lambda p: p.name)
def test_every_key_of_a_preset_acts(path):
    check_keys_act(load_config(str(path), {}).for_task("door-open"))


@pytest.mark.parametrize(
    ("key", "idle", "acting"),
    [
        ({"embedding.failure_weight": 1}, {}, {"embedding.loss": "tcc"}),
        ({"tracker.replan": False}, {"base_policy": "none"}, {}),
        ({"sac.guide_weight": 1}, {"base_policy": "none"}, {}),
        ({"env.gripper": "none"}, {}, {"env.proprio": "hand"}),
        ({"sac.actor_lr": 0.1}, {"use_sac": False}, {}),
        ({"reward_model.relative": True}, {}, {"reward_model.source": "a:b"}),
    ],
)
def test_a_key_is_refused_only_where_it_cannot_act(key, idle, acting):
    checked(**key, **acting)
    with pytest.raises(api.UserError, match=f"{next(iter(key))} would have no effect"):
        checked(**key, **idle)


def is_refused(key):
    """Whether a default run refuses a change of it."""
    section, _, name = key.rpartition(".")
    config = Config(env={"proprio": "finger"}).for_task(TASK)
    part = (getattr(config, section) if section else config).model_copy(update={name: 77})
    config = config.model_copy(update={section: part}) if section else part
    try:
        check_keys_act(config)
    except api.UserError:
        return True
    return False


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Pydantic serializer")
def test_a_default_run_reads_every_key_that_it_does_not_refuse(tmp_path, monkeypatch):
    sections = {type(part): f"{name}." for name, part in Config() if isinstance(part, Section)}
    read = set()

    def noting(section, name):
        prefix = sections.get(type(section), "")
        whole = name == "model_dump" and prefix != ""
        read.update(prefix + each for each in (type(section).model_fields if whole else [name]))
        return object.__getattribute__(section, name)

    my_simulator.write_videos(tmp_path / "videos", 3)
    config = small(tmp_path) | BLIND | {"num_seed_steps": 120, "practice.steps": 200}
    config |= {"num_train_steps": 900, "guide.episodes": 1, "switch.check_frequency": 300}
    with monkeypatch.context() as patch:
        patch.setattr(Section, "__getattribute__", noting, raising=False)
        api.train(TASK, demos=tmp_path / "videos", config=config)
    assert flatten(Config().model_dump()).keys() == FIELDS.keys()
    unread = [k for k in FIELDS.keys() - read if not any(fnmatch(k, p) for p in DORMANT.split())]
    assert [key for key in unread if not is_refused(key)] == []

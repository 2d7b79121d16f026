import json

import pytest
import yaml
from common import ROOT
from hypothesis import example, given
from hypothesis import strategies as st

from subgoal_sac.config import Config, flatten
from subgoal_sac.config.loading import load_config
from subgoal_sac.config.migration import REMOVED, RESIZED
from subgoal_sac.core.errors import UserError


def load(folder, text, name="mine.yaml"):
    (folder / name).write_text(text)
    return load_config(str(folder / name), {})


def changes(config):
    return dict(flatten(config.model_dump()).items() - flatten(Config().model_dump()).items())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("num_train_steps: 050000", {"num_train_steps": 50_000}),
        ("num_train_steps: 50_000", {"num_train_steps": 50_000}),
        ("save_video: No", {"save_video": False}),
        ("sac:\n  # hidden_dim: 64\nepsilon: .5", {"epsilon": 0.5}),
        ("{}", {}),
        ("demos:\n  path:", {}),
        ("demos.path: 2024-05-01", {"demos.path": "2024-05-01"}),
        ("demos: {path: 007}", {"demos.path": "007"}),
        ("save_dir: 1.10", {"save_dir": "1.10"}),
        ("render:\n  camera: [corner4, hand]", {"render.camera": "corner4,hand"}),
        ("env:\n  proprio: a, b", {"env.proprio": "a,b"}),
        ("demos:\n  flip: Vertical", {"demos.flip": "vertical"}),
        (
            "planner:\n  pipeline_options: {steps: 010, size: {w: 1.5}, fast: true, tag: '7'}",
            {
                "planner.pipeline_options": json.dumps(
                    {"steps": 10, "size": {"w": 1.5}, "fast": True, "tag": "7"}
                )
            },
        ),
        (
            "sac: &both {batch_size: 8}\nplanner: {<<: *both}",
            {"sac.batch_size": 8, "planner.batch_size": 8},
        ),
    ],
)
def test_yaml_is_read_as_it_is_meant(tmp_path, text, expected):
    assert changes(load(tmp_path, text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sac:\n  n_step: 1\nsac:\n  batch_size: 2", 'line 3: found duplicate key "sac". Write'),
        ("sac:\n  n_step: 1\n  n_step: 2", 'line 3: found duplicate key "n_step"'),
        ("sac.n_step: 1\nsac:\n  n_step: 2", "sets sac.n_step twice"),
        ("sac:\n  hidden_dim: true", "sac.hidden_dim='true'"),
        ("sac:\n  actor_lr: yes", "sac.actor_lr='yes'"),
        ("sac:\n  hidden_dim:", "sac.hidden_dim has no value"),
        ("num_train_steps: 1:30", "num_train_steps='1:30'"),
        ("demos:\n  path: [a, b]", "demos.path=.*valid string"),
        ("seed: 1", "Pass --seed"),
        ("sacc: {}", "Did you mean sac"),
        ("sac: 3", "'sac' is a section"),
        ("epsilon=0.5", "no 'key: value' lines"),
        ("", "is empty"),
        ("\ufeff# nothing yet\n---\n", "is empty"),
        ("[]", "no 'key: value' lines"),
    ],
)
def test_a_mistake_in_yaml_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, text)


def doubling(form):
    """Each of its lines holds the line before it twice."""
    lines = [f"    a{n + 1}: &a{n + 1} " + form % f"[*a{n}, *a{n}]" for n in range(17)]
    return "\n".join(["env:", "  kwargs:", "    a0: &a0 {x: 1}", *lines])


@pytest.mark.parametrize(
    "text",
    [
        doubling("%s"),
        doubling("{<<: %s}"),
        "env: {kwargs: &a {b: *a}}",
        "save_dir: &a [*a]",
        f"env: {{kwargs: {{a: &a {'x' * 5000}, b: [{'*a, ' * 100}]}}}}",
    ],
    ids=["lists", "merges", "own mapping", "own list", "long text"],
)
def test_yaml_that_aliases_blow_up_is_refused(tmp_path, text):
    with pytest.raises(UserError, match=r"mine\.yaml is too large"):
        load(tmp_path, text)


@pytest.mark.parametrize("depth", [400, 40_000])
def test_deep_values_are_refused_as_json_and_from_python(depth):
    nested = {}
    for _ in range(depth):
        nested = {"a": nested}
    for value in nested, '{"a":' + "[" * depth + "]" * depth + "}":
        with pytest.raises(UserError, match="too deeply nested"):
            load_config(None, {"env.kwargs": value})


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_json_is_a_config(tmp_path, indent):
    config = Config(save_dir="é/1e3", sac={"actor_lr": 1e-5, "compile": False})
    assert load(tmp_path, json.dumps(config.model_dump(), indent=indent), "mine.json") == config


def test_python_values_follow_the_same_rules():
    config = load_config(None, {"render": {"camera": ("a", "b")}, "env.kwargs": {"n": 1}})
    assert changes(config) == {"render.camera": "a,b", "env.kwargs": '{"n": 1}'}
    with pytest.raises(UserError, match="hidden_dim=True"):
        load_config(None, {"sac.hidden_dim": True})


def test_a_released_runs_config_loads_with_its_values():
    folder = ROOT / "tests/formats/v1/run"
    written = yaml.safe_load((folder / "config.yaml").read_text())
    del written["run"]
    written["env"]["robot"] = "auto"  # It names a Panda, which Meta-World never used.
    before, loaded = (
        flatten(written),
        flatten(load_config(str(folder / "config.yaml"), {}).model_dump()),
    )
    kept = before.keys() - REMOVED - RESIZED - {"planner.sampling_steps"}
    assert {key: loaded[key] for key in kept} == {key: before[key] for key in kept}
    assert loaded["planner.width"] == Config().planner.width, "it sized a network that is gone"


@given(st.text("0189eEox_+-.:=#?,[{' \\\n\x85é", max_size=8), st.floats(1e-12, 1))
@example("1e3", 1e-5)  # these are text in YAML 1.1, so it has no quotes round them
@example("0o17", 1.0)
@example("089", 0.1)
def test_whatever_pyyaml_wrote_loads_with_its_values(tmp_path_factory, text, rate):
    written = {"save_dir": text, "sac": {"actor_lr": rate}}
    assert load(tmp_path_factory.getbasetemp(), yaml.safe_dump(written)) == Config(**written)

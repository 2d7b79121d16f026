from types import SimpleNamespace

import pytest

from subgoal_sac.config import Config
from subgoal_sac.models.learned import Models
from subgoal_sac.training.switch import Switch

CONFIG = Config(threshold_for_vgen=0.5)


@pytest.mark.parametrize(
    ("validation", "collecting", "due"),
    [(0.45, False, False), (0.5, False, True), (0.85, True, False), (0.9, True, True)],
)
def test_the_switch_waits_for_its_threshold_and_longer_while_it_collects(
    validation, collecting, due
):
    switch = Switch()
    switch.review(validation, SimpleNamespace(config=CONFIG, switched=False, tasks=[]), collecting)
    assert switch.due == due


def test_no_validation_is_spent_while_training_gives_no_hope():
    switch, models = Switch(), SimpleNamespace(config=CONFIG, switched=False, tasks=[])
    for solved, worth in [(False, False)] * 40 + [(True, False)] * 3 + [(True, True)]:
        switch.note(solved)
        assert switch.worth_checking(models, collecting=False) == worth


@pytest.mark.parametrize(
    ("config", "holds", "waits"),
    [(Config(), True, 0.3), (Config(), False, 0), (CONFIG, False, 0.5)],
)
def test_by_default_it_does_not_wait_on_demos_that_cannot_be_moved(config, holds, waits):
    tasks = [SimpleNamespace(prior=SimpleNamespace(holds=holds))]
    assert (
        Switch().needed(SimpleNamespace(config=config, switched=False, tasks=tasks), False) == waits
    )


def test_a_collapse_is_a_fall_from_the_best_since_the_switch():
    switch, models = Switch(validation=0.3), Models(CONFIG, *[()] * 6, switched=True)
    assert switch.unless_collapsed(0.1, models).switched
    switch.review(1.0, models, collecting=False)
    assert not switch.unless_collapsed(0.1, models).switched

import pytest

from subgoal_sac.agents.guidance import RECENT, Guidance
from subgoal_sac.config import Config

CONFIG = Config(base_policy="follow")
FULL = CONFIG.sac.guide_weight


def after(teacher, actor=None):
    guidance = Guidance()
    for _ in range(CONFIG.guide.episodes):
        assert guidance.teacher_leads(CONFIG) and guidance.pulls(CONFIG)[0] == FULL
        guidance.add(teacher, True, CONFIG)
    for _ in range(0 if actor is None else 2 * RECENT):
        guidance.add(actor, False, CONFIG)
    assert not guidance.teacher_leads(CONFIG)
    return guidance


def test_the_pull_is_by_the_teachers_success_and_fades_as_the_actor_does_better():
    assert (
        after(0).pulls(CONFIG)[0]
        == 0
        < after(0.5).pulls(CONFIG)[0]
        < after(1).pulls(CONFIG)[0]
        == FULL
    )
    assert after(0.5, actor=1).pulls(CONFIG)[0] < after(0.5, actor=0.5).pulls(CONFIG)[0] / 4
    assert after(0.5, actor=0).pulls(CONFIG)[0] == pytest.approx(after(0.5).pulls(CONFIG)[0])
    assert after(1, actor=1).pulls(CONFIG)[0] == FULL, "there is nothing to outgrow"


def test_a_teacher_whose_plans_have_improved_is_tried_again_and_pulls_more():
    guidance = after(0)
    guidance.replanned(CONFIG)
    while guidance.teachers_turn(CONFIG):
        guidance.add(1, True, CONFIG)
    assert guidance.pulls(CONFIG)[0] == pytest.approx(after(0.5).pulls(CONFIG)[0])


def test_noise_is_wide_only_while_neither_succeeds():
    failing, taught, learned = (after(*pair).noise(CONFIG) for pair in [(0, 0), (1, 0), (0, 1)])
    assert failing == (1.25, CONFIG.sac.search)
    assert taught == learned == (0.25, 0)


def test_a_teacher_that_cannot_be_asked_anchors_the_actor_until_it_is_outdone():
    config, weight = Config(base_policy="mine:act", embedding={"loss": "keypoints"}), FULL / 2

    def pulls(follower, actor):
        guidance = after(follower, actor)
        guidance.shown = 0.4
        return guidance.pulls(config)

    assert Guidance(shown=0.4).pulls(config) == pulls(0.1, 0.3) == (0, weight)
    assert (pulls(0.1, 0.8), pulls(1, 0.3)) == ((0, 0), (FULL, 0))
    assert Guidance(shown=0.4).noise(config)[0] < after(0.4).noise(CONFIG)[0] / 2


def test_without_a_teacher_sac_leads_at_once():
    alone = Config(base_policy="none")
    assert not Guidance().teacher_leads(alone) and Guidance().pulls(alone)[0] == 0

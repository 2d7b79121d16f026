"""How much SAC leans on its teacher, and how widely it explores. Both follow from success."""

from dataclasses import dataclass, field
from statistics import fmean

from subgoal_sac.config import Config

RECENT = 48  # of the actor's episodes
SLACK = 0.1  # added to both failure rates, so that a teacher who hardly fails is never dropped
NARROWEST = 0.25  # times the actor's own noise
# Set by validation on pick-place, from a diffusion policy with 25%.
ANCHOR = 0.5  # times `sac.guide_weight`
OUTGROWN = 0.3  # the lead in score over the first actor, at which that pulls no more
NARROWING = 3  # the power of its failure rate by which a shown teacher narrows the noise


@dataclass
class Guidance:
    """Of one task. An episode scores a half for a success, and a half if that lasts to its end."""

    teacher: list[float] = field(default_factory=list)
    actor: list[float] = field(default_factory=list)
    owed: int = 0  # episodes that the teacher is yet to begin, since its plans have changed
    shown: float = 0.0  # the score of an outside teacher's own episodes

    def add(self, score: float, by_teacher: bool, config: Config) -> None:
        (self.teacher if by_teacher else self.actor).append(score)
        del self.actor[:-RECENT], self.teacher[: -config.guide.episodes]

    def replanned(self, config: Config) -> None:
        """A teacher that follows plans is only as good as they are, so it is tried again."""
        self.owed = config.guide.episodes // 2 * config.follows

    def teachers_turn(self, config: Config) -> bool:
        """Whether the teacher acts in the episode that begins now."""
        owed, self.owed = self.owed, max(self.owed - 1, 0)
        return self.teacher_leads(config) or owed > 0

    def teacher_leads(self, config: Config) -> bool:
        """Whether the teacher has yet to show how good it is."""
        plays = config.follows or config.base_policy == "clone"
        return plays and len(self.teacher) < config.guide.episodes

    def follower_and_others(self, config: Config, guess: float) -> tuple[float, float]:
        """Their scores. The `guess` stands for each episode that the follower has yet to play."""
        unplayed = max(config.guide.episodes - len(self.teacher), 0)
        follower = fmean([*self.teacher, *[guess] * unplayed]) * config.follows
        return follower, max(self._scores()[1], self.shown)

    def pulls(self, config: Config) -> tuple[float, float]:
        """The weights of imitating the follower, and the actor as it was first distilled.

        The first is weak toward a poor follower, and fades as the actor fails less than that does.
        The second stands for a teacher that cannot be asked, unless the follower does better.
        """
        (teacher, actor), weight = self._scores(), config.sac.guide_weight
        leads, shown = self.teacher_leads(config), self._shown(config)
        if shown and (leads or not config.follows or teacher <= shown + SLACK):
            return 0, ANCHOR * weight * min(max(1 - (actor - shown) / OUTGROWN, 0), 1)
        if not config.follows:
            return 0, 0
        return weight * (leads or teacher**2 * min(_failures(actor) / _failures(teacher), 1)), 0

    def noise(self, config: Config) -> tuple[float, float]:
        """The factor on the actor's own noise, and the spread of that which is added to its action.

        An actor puts its entropy where it costs least, which is seldom where it must search.
        Both go by the better score, or noise that spoiled a grasp would beget more.
        """
        failing = self.failing(config) * (1 - self._shown(config)) ** NARROWING
        return NARROWEST + failing, config.sac.search * failing**2

    def failing(self, config: Config) -> float:
        """By the best of the scores."""
        return 1 - max(*self._scores(), self._shown(config))

    def _shown(self, config: Config) -> float:
        """Demos never fail, so a clone's score is that of its own first episodes."""
        if config.base_policy == "clone":
            return 1 if self.teacher_leads(config) else fmean(self.teacher)
        return self.shown

    def _scores(self) -> tuple[float, float]:
        """An actor is credited only once it has played enough."""
        return fmean(self.teacher or [0]), sum(self.actor) / RECENT


def _failures(score: float) -> float:
    return 1 - score + SLACK

"""How much SAC leans on its teacher, and how widely it explores. Both follow from success."""

from dataclasses import dataclass, field
from statistics import fmean

from subgoal_sac.config import Config

RECENT = 48  # of the actor's episodes
SLACK = 0.1  # added to both failure rates, so that a teacher who hardly fails is never dropped
NARROWEST = 0.25  # times the actor's own noise


@dataclass
class Guidance:
    """Of one task. An episode scores a half for a success, and a half if that lasts to its end."""

    teacher: list[float] = field(default_factory=list)
    actor: list[float] = field(default_factory=list)
    owed: int = 0  # episodes that the teacher is yet to begin, since its plans have changed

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
        return config.has_base_policy and len(self.teacher) < config.guide.episodes

    def pull(self, config: Config) -> float:
        """It is weak toward a poor teacher, and fades as the actor fails less than that does."""
        if not config.follows:
            return 0.0
        if self.teacher_leads(config):
            return config.sac.guide_weight
        teacher, actor = self._scores()
        return config.sac.guide_weight * teacher**2 * min(_failures(actor) / _failures(teacher), 1)

    def noise(self, config: Config) -> tuple[float, float]:
        """The factor on the actor's own noise, and the spread of that which is added to its action.

        An actor puts its entropy where it costs least, which is seldom where it must search.
        Both go by the better score, or noise that spoiled a grasp would beget more.
        """
        failing = 1 - max(self._scores())
        return NARROWEST + failing, config.sac.search * failing**2

    def _scores(self) -> tuple[float, float]:
        """An actor is credited only once it has played enough."""
        return fmean(self.teacher or [0]), sum(self.actor) / RECENT


def _failures(score: float) -> float:
    return 1 - score + SLACK

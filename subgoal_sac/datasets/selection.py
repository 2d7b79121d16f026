"""Which episodes of a set are for this run: those of its task and split that succeeded."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence

from subgoal_sac.config import DemosConfig
from subgoal_sac.core import tasks
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import EnvSpec
from subgoal_sac.datasets.readers import names
from subgoal_sac.datasets.sources import Source

log = logging.getLogger(__name__)

AUTO, ALL = "auto", "all"
OTHER_TASK = "of another task (demos.task)"
SHOWN = 10


class Selection:
    """Narrows a set down, and counts what it leaves out by the reason."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.kept = list(sources)
        self.left_out: Counter[str] = Counter()

    def keep(self, wanted: Callable[[Source], object], reason: str) -> bool:
        """Leaves out the others, unless that is all of them. Returns whether any was wanted."""
        if kept := list(filter(wanted, self.kept)):
            self.left_out += {reason: len(self.kept) - len(kept)}
            self.kept = kept
        return bool(kept)

    def by_labels(self, config: DemosConfig) -> None:
        reason = "outside the split '{}' (demos.split)"
        if config.split == AUTO:
            if any("train" in (source.splits or ()) for source in self.kept):
                self.keep(lambda s: s.splits is None or "train" in s.splits, reason.format("train"))
        elif config.split != ALL:
            wanted = config.split
            if not self.keep(lambda s: wanted in (s.splits or ()), reason.format(wanted)):
                offered = sorted({name for source in self.kept for name in source.splits or ()})
                raise UserError(f"demos.split must be one of: {', '.join([AUTO, ALL, *offered])}.")
        if config.keep_failed:
            return
        if not self.keep(lambda source: not source.failed, "that failed (demos.keep_failed)"):
            log.warning(
                "Every demo is labelled as failed. The labels may be unset; using them all."
            )

    def by_instruction(self, wanted: str) -> None:
        """`wanted` is a whole instruction or task name, a part of one, or a part of a path."""
        if not (
            self.keep(lambda s: _plain(wanted) in (_plain(s.text), _plain(s.task)), OTHER_TASK)
            or self.keep(lambda s: _plain(wanted) in _plain(s.text), OTHER_TASK)
            or self.keep(lambda s: _plain(wanted) in _plain(s.name), OTHER_TASK)
        ):
            raise UserError(f"No demo is of demos.task='{wanted}'. They have: {self._labels()}.")

    def by_task(self, name: str, spec: EnvSpec) -> None:
        """Goes by the surest sign that any episode bears. With none, the pictures must tell."""
        text, bddl = _plain(spec.text), spec.bddl

        def has_folder(source: Source, wanted: str) -> bool:
            stems = (re.sub(r"(_demo)?\.\w+$", "", part) for part in names.parts(source.name))
            return _plain(wanted) in map(_plain, stems)

        if bddl:  # LIBERO has the same instruction in several scenes
            if self.keep(lambda s: s.bddl == bddl or has_folder(s, bddl), OTHER_TASK):
                return
            # Task files were renamed after some demos were made, but their scenes were not.
            fits = self.keep(
                lambda s: not s.bddl or (_plain(s.text), _scene(s.bddl)) == (text, _scene(bddl)),
                OTHER_TASK,
            )
            if not fits:
                found = names.some(sorted({source.bddl for source in self.kept}))
                raise UserError(f"The demos show {found}, not {name} ({bddl}). Check --env_name.")
        if (
            self.keep(lambda source: source.task == name, OTHER_TASK)
            or self.keep(lambda s: s.task and tasks.same_scene(s.task, name), OTHER_TASK)
            or self.keep(lambda source: _plain(source.text) == text, OTHER_TASK)
        ):
            return
        self.keep(lambda source: has_folder(source, spec.text), OTHER_TASK)
        texts = {source.text for source in self.kept} - {""}
        near = {each for each in texts if set(text.split()) <= set(_plain(each).split())}
        if len(near) == 1:
            self.keep(lambda source: source.text in near, OTHER_TASK)
        elif len(texts) > 1 and near != texts:
            raise UserError(
                f"The demos have several instructions, and none is '{spec.text}': "
                f"{self._labels()}. Set demos.task to words of the right one, or to '{ALL}'."
            )
        elif texts and bddl:  # a suite's tasks look alike, so the pictures cannot tell
            log.warning("The demos say %s, but %s is '%s'.", self._labels(), name, spec.text)

    def _labels(self) -> str:
        labels = dict.fromkeys(source.text or source.task or source.name for source in self.kept)
        return names.some([f"'{label}'" for label in labels], SHOWN)


def _plain(text: str) -> str:
    """Lower-case words with a space before and after each, so that only whole words match."""
    return f" {' '.join(names.words(text)).casefold()} "


def _scene(bddl: str) -> list[str]:
    return re.findall(r"^[A-Z_]+SCENE\d+", bddl)

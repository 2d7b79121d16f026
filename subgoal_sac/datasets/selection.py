"""Which episodes of a set are for this run: those of its task and split that succeeded."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from subgoal_sac.config import DemosConfig
from subgoal_sac.core import tasks
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.instructions import INSTRUCTIONS, contradicts, is_about_another_thing
from subgoal_sac.core.records import EnvSpec
from subgoal_sac.datasets.readers import names
from subgoal_sac.datasets.sources import Source

AUTO, ALL = "auto", "all"
OTHER_TASK = "of another task (demos.task)"
FAILED = "that failed (demos.keep_failed)"
SHOWN = 10
ARTICLES = ("a", "an", "the", "please")
MIN_CUT, OPENVLA_CUT = 20, 50  # characters
MIN_LIBERO_WORDS = 4  # as in "turn on the stove"
GENERAL_TASK = re.compile("pick|push|reach|sweep|hand ")  # their words fit many tasks' instructions


class Selection:
    """Narrows a set down, and counts what it leaves out by the reason."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.kept = list(sources)
        self.left_out: Counter[str] = Counter()
        # If the longest of several names are equally long, they were cut there.
        widths = Counter(map(len, {_label(source) for source in sources}))
        longest = max(widths, default=0)
        self._cuts = {OPENVLA_CUT, *([longest] if widths[longest] > 1 else [])}
        self.named = False  # whether the kept ones name the live task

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
        if not (config.keep_failed or self.keep(lambda source: not source.failed, FAILED)):
            raise UserError(
                f"Every demo is labelled as failed, such as {self.kept[0].name}. Give demos that "
                "succeed. If the labels were never set, pass --config.demos.keep_failed=true."
            )

    def by_instruction(self, choices: str) -> None:
        """Each choice is a whole instruction or task name, a part of one, or a part of a path."""
        chosen = {id(s) for wanted in choices.split("|") for s in self._asked_for(wanted.strip())}
        self.keep(lambda source: id(source) in chosen, OTHER_TASK)

    def _asked_for(self, wanted: str) -> list[Source]:
        own, words = Selection(self.kept), _plain(wanted)
        if not (
            own.keep(lambda s: words in (_plain(_label(s)), _plain(s.task)), OTHER_TASK)
            or own.keep(lambda s: words in _plain(s.text), OTHER_TASK)
            or own.keep(lambda s: words in _plain(s.name), OTHER_TASK)
            or own.keep(lambda s: self._is_cut(s, wanted), OTHER_TASK)
        ):
            raise UserError(f"No demo is of demos.task='{wanted}'. They have: {self._labels()}.")
        own.check_one_task()
        return own.kept

    def by_task(self, name: str, spec: EnvSpec) -> None:
        """Goes by the surest sign that any episode bears. With none, the pictures must tell."""
        if spec.bddl and self._by_task_file(name, spec):
            self.named = True
            return
        text, words = spec.text, _content(spec.text)
        wordings = {_plain(text), _plain(INSTRUCTIONS.get(text, text))}
        self.named = (
            self.keep(lambda source: source.task == name, OTHER_TASK)
            or self.keep(lambda s: s.task and tasks.same_scene(s.task, name), OTHER_TASK)
            or self.keep(lambda source: _plain(_label(source)) in wordings, OTHER_TASK)
        )
        if not self.named and self.keep(lambda source: self._is_cut(source, text), OTHER_TASK):
            self.named = True
            self.check_one_task()
            return
        if not (self.named or self.keep(lambda s: _has_folder(s, text), OTHER_TASK)):
            self.keep(lambda s: _content(_label(s)) == words, OTHER_TASK)
        if all(_is_another(source, name, spec) for source in self.kept):
            raise UserError(
                f"The demos say {self._labels()}, but {name} is '{text}'. Check --env_name. If "
                f"they do show this task, pass --config.demos.task={ALL}."
            )
        near = self.keep(
            lambda s: words <= _content(_label(s)) and not _is_another(s, name, spec), OTHER_TASK
        )
        # `lift_ph` and `lift_mh` are sittings of one task.
        if not near or any(s.text or len(_content(s.title) - words) > 1 for s in self.kept):
            self.check_one_task()
        self.keep(lambda source: not _is_another(source, name, spec), OTHER_TASK)

    def _is_cut(self, source: Source, text: str) -> bool:
        """Recorders cut names at a fixed width. What ends before "and" may be a task of its own."""
        start, whole = _plain(label := _label(source)).strip(), _plain(text).strip()
        if len(start) < MIN_CUT or not whole.startswith(start):
            return False
        return len(label) in self._cuts or not re.match(" (and|then) ", whole[len(start) :])

    def _by_task_file(self, name: str, spec: EnvSpec) -> bool:
        """LIBERO has the same instruction in several scenes."""
        bddl, text = spec.bddl, _plain(spec.text)
        if self.keep(lambda s: s.bddl == bddl or _has_folder(s, bddl), OTHER_TASK):
            return True

        def may_fit(source: Source) -> bool:
            # Task files were renamed after some demos were made, but their scenes were not.
            if source.bddl:
                return (_plain(source.text), _scene(source.bddl)) == (text, _scene(bddl))
            return _scene(source.name) in ([], _scene(bddl))

        if not self.keep(may_fit, OTHER_TASK):
            found = names.some(sorted({source.bddl or source.name for source in self.kept}))
            raise UserError(f"The demos show {found}, not {name} ({bddl}). Check --env_name.")
        return False

    def check_one_task(self) -> None:
        named = [source.task for source in self.kept if source.task]
        # A file's own word on its task outweighs its path.
        labels = {_wording(s.text or ("" if s.task else s.title)) for s in self.kept}
        if len(labels - {()}) > 1 or not all(tasks.same_scene(t, named[0]) for t in named):
            raise UserError(
                f"The demos are of several tasks: {self._labels()}. Set demos.task to words that "
                f"only the right one has. If several are wordings of one task, list them with | "
                f"between, or set it to '{ALL}'."
            )

    def _labels(self) -> str:
        labels = dict.fromkeys(s.text or s.task or s.title or s.name for s in self.kept)
        return names.some([f"'{label}'" for label in labels], SHOWN)


def _label(source: Source) -> str:
    return source.text or source.title


def _plain(text: str) -> str:
    """Lower-case words with a space before and after each, so that only whole words match."""
    return f" {' '.join(names.words(text)).casefold()} "


def _wording(text: str) -> tuple[str, ...]:
    return tuple(word for word in _plain(text).split() if word not in ARTICLES)


def _content(text: str) -> set[str]:
    return set(_wording(text))


def _has_folder(source: Source, wanted: str) -> bool:
    stems = (re.sub(r"(_demo)?\.\w+$", "", part) for part in names.parts(source.name))
    return _plain(wanted) in map(_plain, stems)


def _is_another(source: Source, name: str, spec: EnvSpec) -> bool:
    """Whether its words rule this task out. Other words may as well be a paraphrase."""
    label, text = _label(source), spec.text
    words, own = _content(label), _content(text)
    if not label or _wording(label) == _wording(text):
        return False
    if spec.bddl:  # LIBERO's instructions are fixed, and the tasks of a suite look alike
        return bool(source.text) or len(label.split()) >= MIN_LIBERO_WORDS
    if words == own or (source.task == name and not source.text):
        return False
    if contradicts(label, text) or is_about_another_thing(label, text):
        return True
    if tasks.family(name) != tasks.METAWORLD or words == _content(INSTRUCTIONS[text]):
        return False
    return any(
        words == _content(instruction)
        or (words == _content(other) and not words <= _content(f"{text} {INSTRUCTIONS[text]}"))
        or (_content(other) <= words and not own <= words and not GENERAL_TASK.match(other))
        for other, instruction in INSTRUCTIONS.items()
    )


def _scene(name: str) -> list[str]:
    return re.findall(r"(?:KITCHEN|LIVING_ROOM|STUDY)_SCENE\d+", name)[-1:]

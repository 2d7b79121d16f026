"""Sorts runs into methods, and names and orders those."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from subgoal_sac.config.loading import FIELDS
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.naming import shortened
from subgoal_sac.core.task_sets import DIFFICULTIES
from subgoal_sac.reports.results import ALL_TASKS, Group, ReportedRun, shown

DIFFICULTY_ROWS = {f"{level} tasks": tasks for level, tasks in DIFFICULTIES.items()}
ANY_TASK = ""  # stands for the task in a folder's parts
_NUMBER = re.compile(r"((?:(?<==)-)?\d+(?:\.\d+)?(?:e-?\d+)?)", re.ASCII)


def group_runs(
    runs: Sequence[ReportedRun], methods: Sequence[str] = (), tasks: Sequence[str] = ()
) -> tuple[list[Group], list[str]]:
    """A group for each method and task, then those of several tasks; and warnings.

    `methods` and `tasks` are NAME or NAME=LABEL. They pick, order and rename.
    """
    members, notes = _members(runs)
    names = _choose("method", methods, {name for name, _ in members})
    titles = _choose("task", tasks, {task for name, task in members if name in names})
    groups = []
    for name, label in names.items():
        for position, (task, title) in enumerate(titles.items()):
            if found := members.get((name, task)):
                counted = [run for run in found if run.finished] or found
                words = label or _in_words(name)
                groups.append(Group(label or name, title or task, counted, words, position))
    return groups + _aggregates(groups), notes + _gaps(groups) + _unequal_lengths(groups)


def _members(
    runs: Sequence[ReportedRun],
) -> tuple[dict[tuple[str, str], list[ReportedRun]], list[str]]:
    """Runs by method and task. A seed with settings of its own is a method of its own."""
    folders = defaultdict(list)
    for run, name in zip(runs, _names(runs), strict=True):
        folders[name, run.task].append(run)
    members, notes = defaultdict(list), []
    for (name, task), seeds in folders.items():
        usual = max(seeds, key=lambda run: sum(run.settings == s.settings for s in seeds)).settings
        for run in seeds:
            own = ", ".join(f"{k}={v}" for k, v in run.settings.items() if v != usual[k])
            members[f"{name} ({own})" if own else name, task].append(run)
            if own:
                notes.append(f"Not pooled: {shown(run.folder)} differs from other seeds in {own}")
    return members, notes


def _names(runs: Sequence[ReportedRun]) -> list[str]:
    """Each run's folder, less the seed, the task and whatever all the folders share."""
    shared = len(_common(run.folder.parent for run in runs).parts)
    patterns = [_pattern(run, shared) for run in runs]
    paths = {pattern: Path(*pattern) for pattern in patterns}
    root = _common(paths.values())
    names = {p: "/".join(path.relative_to(root).parts) or root.name for p, path in paths.items()}
    uses = Counter(names.values())
    for pattern, name in names.items():
        if uses[name] > 1:  # as with ours/0 and ours/door-open/0, so the task must stay
            own = {run.task for run, other in zip(runs, patterns, strict=True) if other == pattern}
            task = own.pop() if len(own) == 1 else "*"
            depth = len(root.parts) - (name == root.name)
            start = min(depth, [*pattern, ANY_TASK].index(ANY_TASK))
            names[pattern] = "/".join(part or task for part in pattern[start:])
    return [names[pattern] for pattern in patterns]


def _common(folders: Iterable[Path]) -> Path:
    return Path(os.path.commonpath(list(folders)))


def _pattern(run: ReportedRun, shared: int) -> tuple[str, ...]:
    """The parts of its experiment's folder, with ANY_TASK for the task's, which may be several."""
    parts, task = run.folder.parent.parts, tuple(map(shortened, Path(run.task).parts))
    # A folder above all the experiments is not the task's, whatever its name.
    first = min(shared, len(parts) - len(Path(run.experiment_name).parts)) - len(task) + 1
    for start in reversed(range(max(first, 0), len(parts))):
        if parts[start : start + len(task)] == task:
            return *parts[:start], ANY_TASK, *parts[start + len(task) :]
    return parts


def _choose(flag: str, choices: Sequence[str], known: set[str]) -> dict[str, str]:
    """Names in the order wanted, each with its label if it was given one."""
    names = sorted(known, key=_by_value)
    chosen = {}
    for choice in choices:
        matches = [name for name in names if f"{choice}=".startswith(f"{name}=")]
        if not matches:
            raise UserError(f"--{flag}={choice} names no {flag}. There are: {'; '.join(names)}")
        name = max(matches, key=len)  # a name may itself have an =
        chosen[name] = choice[len(name) + 1 :].strip()
    taken = [label or name for name, label in chosen.items()]
    if len(set(taken) - {ALL_TASKS, *DIFFICULTY_ROWS}) < len(choices):
        raise UserError(f"Give each --{flag} once, and with a label of its own.")
    return chosen or dict.fromkeys(names, "")


def _by_value(name: str) -> tuple[list[str | float], str]:
    """A sort key that puts 64 before 128, and 3e-4 before 0.001."""
    parts = _NUMBER.split(name.casefold())
    return [float(part) if index % 2 else part for index, part in enumerate(parts)], name


def _in_words(name: str) -> str:
    """A sweep's `sac.hidden_dim=64` as "sac hidden dim = 64". Any other text stays as it is."""

    def spell(match: re.Match[str]) -> str:
        before, key, value = match.groups()
        if key not in FIELDS:
            return match[0]
        return f"{before and ', '}{re.sub('[._]', ' ', key)} = {unquote(value)}"

    return re.sub(r"(^|[,/])([\w.]+)=([^,/]*)", spell, name)


def _aggregates(groups: Sequence[Group]) -> list[Group]:
    """For each method that has all of a set's tasks, since a mean of fewer would not compare."""
    tasks = {group.runs[0].task for group in groups}
    sets = {row: own for row, listed in DIFFICULTY_ROWS.items() if (own := tasks & set(listed))}
    if sum(len(own) > 1 for own in sets.values()) < 2:  # they would mostly repeat other rows
        sets = {}
    if len(tasks) > 1:
        sets[ALL_TASKS] = tasks
    aggregates = []
    for method in {group.name: group for group in groups}.values():
        for position, (row, wanted) in enumerate(sets.items(), len(tasks)):
            runs = [r for g in groups if g.name == method.name for r in g.runs if r.task in wanted]
            if {run.task for run in runs} == wanted:
                aggregates.append(replace(method, task=row, runs=runs, position=position))
    return aggregates


def _gaps(groups: Sequence[Group]) -> list[str]:
    tasks, notes = dict.fromkeys(group.task for group in groups), []
    for name in dict.fromkeys(group.name for group in groups):
        own = {group.task for group in groups if group.name == name}
        if absent := [task for task in tasks if task not in own]:
            more = f" and {len(absent) - 3} more" if len(absent) > 3 else ""
            notes.append(f"No mean of all tasks: {name} lacks {', '.join(absent[:3])}{more}")
    return notes


def _unequal_lengths(groups: Sequence[Group]) -> list[str]:
    notes, ends = [], defaultdict(list)
    for group in groups:
        lengths = {run.seed: run.length for run in group.runs}
        if early := [f"seed {run.seed} at {run.steps:,}" for run in group.runs if run.solved]:
            notes.append(f"Stopped when solved: {group.name} on {group.task}, {', '.join(early)}")
        ends[min(lengths.values())].append(f"{group.name} on {group.task}")
        if len(set(lengths.values())) > 1:
            each = ", ".join(f"seed {seed} has {steps:,}" for seed, steps in lengths.items())
            notes.append(
                f"Seeds differ in length: {group.name} on {group.task} is scored at step "
                f"{min(lengths.values()):,} ({each})"
            )
    if len(ends) > 1:
        usual = max(ends, key=lambda steps: len(ends[steps]))
        others = "; ".join(f"{', '.join(ends[n])} at {n:,}" for n in ends if n != usual)
        notes.append(f"Rows differ in length: {others}; the rest at {usual:,} steps")
    return notes

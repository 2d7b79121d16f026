"""Progress is a bar on a terminal, and plain lines anywhere else."""

import io
import logging
import re
import sys

import pytest

from subgoal_sac.core import console

log = logging.getLogger("subgoal_sac.example")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_log_file_gets_one_line_and_then_one_at_each_interval(capsys, monkeypatch):
    with console.ProgressBar("Collecting data", 5000, "steps", done=1000) as bar:
        bar.update(1000)
        monkeypatch.setattr(console, "LINE_INTERVAL_S", 0)
        bar.describe("Training", "validation 50%")
        bar.update(1000)
    first, second = capsys.readouterr().err.split("\n")[:-1]
    assert first == "Collecting data: 1,000/5,000 steps"
    assert re.fullmatch(r"Training: 3,000/5,000 steps, [\d:]+ left, validation 50%", second)


def test_a_short_transient_task_leaves_nothing_in_a_log_file(capsys):
    assert list(console.track("ab", "Validating", 2, "episodes", transient=True)) == ["a", "b"]
    assert capsys.readouterr().err == ""


def test_a_terminal_gets_a_bar_with_the_phase_the_time_left_and_the_note(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with console.ProgressBar("Collecting data", 100, "steps") as bar:
        bar.describe("Training", "validation 50%")
        bar.update(110)
    last = terminal.getvalue().split("\r")[-1]
    assert re.match(r"Training: 100%\|.*\| 100/100 steps, [\d:]+ left, validation 50%", last)


@pytest.mark.parametrize("level", [logging.NOTSET, logging.WARNING])
def test_a_script_sees_the_messages_unless_it_turns_them_off(capsys, monkeypatch, level):
    package = logging.getLogger("subgoal_sac")
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    monkeypatch.setattr(package, "handlers", [])
    package.setLevel(level)
    try:
        with console.messages(embedded=True):
            log.info("Hello")
            list(console.track("a", "Reading", 1, "demos"))
        assert (package.level, package.handlers) == (level, [])
    finally:
        package.setLevel(logging.NOTSET)
    assert capsys.readouterr().err == ("" if level else "Hello\nReading: 0/1 demos\n")


def test_a_script_with_its_own_logging_gets_each_message_once(capsys, caplog):
    with console.messages(embedded=True):
        log.info("Hello")
    assert (caplog.messages, capsys.readouterr().err) == (["Hello"], "")

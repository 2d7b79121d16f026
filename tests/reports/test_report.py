import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from subgoal_sac.config import Config, Job
from subgoal_sac.reports import figures, methods, results, statistics, tables
from subgoal_sac.reports.statistics import interval
from subgoal_sac.runs import grid, run_files

AWKWARD = r"=$\bad{$ a|b_c 5%"


def write_run(name, task, seed, rates, steps=2000, **config):
    """`name` is the experiment's, with a * for the task."""
    config = Config(save_dir="runs", num_train_steps=steps, **config)
    job = Job(env_name=task, experiment_name=name.replace("*", task), seed=seed, config=config)
    run_files.write_config(job, "r3m-18", "int8", "cpu", {})
    rows = [
        {"sim_steps": 1000 * index + seed, "wall_s": 60 * index + seed, "success_rate": rate}
        for index, rate in enumerate(rates, 1)
    ]
    run_files.write_scores(job.folder, rows)
    return job


def table(name="table"):
    with Path(f"report/{name}.csv").open() as file:
        return list(csv.DictReader(file))


def summary(*folders):
    """Name, task, runs and success of each row, and the notes, with nothing drawn."""
    runs, notes = results.find_runs([Path(folder) for folder in folders or ["runs"]])
    groups, warnings = methods.group_runs(runs)
    rows = tables.final_rows(groups, "mean")[1:]
    return [(row[0], row[1], int(row[2]), float(row[4])) for row in rows], notes + warnings


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run_files, "package_versions", dict)  # slow, and never read back


@pytest.fixture
def drawn(monkeypatch):
    """The figures, laid out, in the order in which they would be saved."""
    found = []

    def save(figure, *_, **__):
        if figure not in found:
            figure.draw_without_rendering()
            found.append(figure)

    monkeypatch.setattr(Figure, "savefig", save)
    return found


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_the_table_holds_finished_runs_and_names_the_others(cli):
    jobs = [
        write_run("ours/*", "reach", 0, [0.1, 0.6]),
        write_run("ours/*", "reach", 1, [0.2, 1.0]),
        write_run("ours/*", "push", 0, [0.0, 0.2]),
        write_run("ours/*", "push", 1, [0.9]),
    ]
    planned = jobs[0].model_copy(update={"experiment_name": "ours/soccer"})
    grid.write_manifest(Path("runs/ours"), [*jobs, planned])
    result = cli("report", "runs", "runs/ours", "--width=3.25")
    assert [(r["name"], r["task"], r["success_mean"], r["low"], r["high"]) for r in table()] == [
        ("ours", "push", "0.200", "", ""),
        ("ours", "reach", "0.800", "0.600", "1.000"),
        ("ours", "all tasks", "0.500", "", ""),  # push's one seed would narrow it
    ]
    for text in (result.out, Path("report/table.md").read_text()):
        assert "Unfinished: runs/ours/push/1, at step 1,001 of 2,000" in text
        assert "Missing: runs/ours/soccer/0" in text
    for stem in ("success_by_steps", "success_by_time", "performance_profiles"):
        with Image.open(f"report/{stem}.png") as picture:
            assert picture.width == 3.25 * 200
        assert b"/MediaBox [ 0 0 234 " in Path(f"report/{stem}.pdf").read_bytes()


@pytest.mark.parametrize("copy", ["ours/reach/0.bak", "ours/reach/7", "ours/reach.bak/0", "a/0"])
def test_a_copied_run_is_no_further_seed(copy):
    write_run("ours/*", "reach", 0, [0, 1])
    write_run("ours/*", "reach", 1, [0, 0])
    shutil.copytree("runs/ours/reach/0", f"runs/{copy}")
    assert summary() == (
        [("ours", "reach", 2, 0.5)],
        [f"Left out: runs/{copy}, a repeat of runs/ours/reach/0"],
    )


def test_a_run_that_was_moved_aside_counts_only_until_it_is_run_again():
    write_run("ours", "reach", 0, [0, 1]).folder.rename("runs/ours/0.old")
    assert summary() == ([("ours", "reach", 1, 1.0)], [])
    write_run("ours", "reach", 0, [0, 0.5])
    assert summary()[0] == [("ours", "reach", 1, 0.5)]


@pytest.mark.parametrize(
    ("runs", "names"),
    [
        ([("ours/*", "gym/A-v0")], ["ours"]),
        ([("ours/*", "gym/A-v0"), ("ours/*", "gym/B-v0")], ["ours"] * 3),
        ([("s/*/a", "libero_goal/3"), ("s/*/b", "libero_goal/3")], ["a", "b"]),
        ([("ours", "reach"), ("ours/*", "reach")], ["ours", "ours/reach"]),
        ([("ours", "push"), ("ours/*", "reach"), ("b", "push")], ["b", "ours", "ours/reach"]),
        ([("*/ours", "reach"), ("ours/*", "reach")], ["ours/reach", "reach/ours"]),
        ([("*", "reach"), ("*", "push")], ["runs"] * 3),
    ],
)
def test_a_method_is_named_by_its_folder_less_the_task(runs, names):
    for name, task in runs:
        write_run(name, task, 0, [0, 1])
    assert [row[0] for row in summary()[0]] == names


def test_seeds_with_other_settings_are_not_pooled():
    write_run("ours", "reach", 0, [0, 0], sac={"actor_lr": 0.5})
    write_run("ours", "reach", 1, [0, 1], log_frequency=7)
    older = write_run("ours", "reach", 2, [0, 1]).folder / "config.yaml"
    older.write_text(re.sub("epsilon: .*", "", older.read_text()))  # as before a key was added
    assert summary() == (
        [("ours", "reach", 2, 1.0), ("ours (sac.actor_lr=0.5)", "reach", 1, 0.0)],
        ["Not pooled: runs/ours/0 differs from other seeds in sac.actor_lr=0.5"],
    )


def test_unequal_lengths_are_named():
    write_run("ours", "reach", 0, [0, 0.2, 1], steps=3000)
    write_run("ours", "reach", 1, [0, 0.4])
    write_run("long", "reach", 0, [0, 0, 0, 1], steps=4000)
    rows, notes = summary()
    assert rows[1] == ("ours", "reach", 2, 0.3)
    assert "ours on reach is scored at step 2,000 (seed 0 has 3,000, seed 1 has 2,000)" in notes[-2]
    assert notes[-1] == "Rows differ in length: ours on reach at 2,000; the rest at 4,000 steps"


def test_a_run_that_ended_itself_keeps_its_last_score():
    early = results.ReportedRun(
        Path(), "reach", 0, "", 2000, np.array([[1000, 60, 0.9]]), solved=True
    )
    full = results.ReportedRun(
        Path(), "reach", 1, "", 2000, np.array([[1000, 60, 0], [2000, 120, 0.5]])
    )
    group = results.Group("ours", "reach", [early, full])
    assert tables.final_rows([group], "mean")[1][3:5] == ["2000", "0.700"]
    alone = tables.final_rows([results.Group("ours", "reach", [early])], "mean")[1]
    assert (alone[3], alone[7]) == ("1000", "0: 0.90 at 1000")
    assert statistics.summarise(group, results.STEPS, "mean").estimate.centre[-1] == 0.7


def test_meta_world_tasks_get_means_by_difficulty():
    scores = {"reach": 1, "door-open": 0.8, "push": 0.5, "assembly": 0.1, "stick-pull": 0.2}
    for task, score in (scores | {"Lift": 0.4}).items():
        write_run("ours/*", task, 0, [0, score])
    for task in ("reach", "door-open", "push"):
        write_run("part/*", task, 0, [0, 1])
    rows, notes = summary()
    assert [row for row in rows if row[1].endswith("tasks")] == [
        ("ours", "easy tasks", 2, 0.9),
        ("ours", "hard tasks", 2, 0.3),
        ("ours", "very hard tasks", 1, 0.2),
        ("ours", "all tasks", 6, 0.5),
        ("part", "easy tasks", 2, 1.0),
    ]
    assert notes == ["No mean of all tasks: part lacks assembly, Lift, stick-pull"]


@pytest.mark.parametrize("width", [3.25, 6.75])
def test_twelve_variants_are_in_order_and_told_apart_under_a_legend_that_fits(drawn, width):
    variants = [(dim, lr) for dim in (64, 128, 256, 1024) for lr in ("3e-4", "0.001", "0.01")]
    for dim, lr in variants:
        write_run(f"s/*/sac.hidden_dim={dim},epsilon={lr}", "reach", 0, [0, 1])
    groups, _ = methods.group_runs(results.find_runs([Path("runs")])[0])
    figures.draw_curves(groups, "mean", Path("report"), width)
    figure, (panel,) = drawn[0], drawn[0].axes
    assert [label.replace("\n", " ") for label in legend(figure)] == [
        f"sac hidden dim = {dim}, epsilon = {lr} (1 seed)" for dim, lr in variants
    ]
    looks = {(line.get_color(), line.get_linestyle(), line.get_marker()) for line in panel.lines}
    assert len(looks) == 12
    box = figure.legends[0].get_window_extent()
    assert box.x0 >= 0 and box.x1 <= figure.bbox.x1
    others = [panel.get_tightbbox(), *(t.get_window_extent() for t in figure.subfigs[0].texts)]
    assert [box.overlaps(other) for other in others] == [False] * 3
    assert not panel.collections and figure.subfigs[0].get_supylabel() == "Success (%)"


@pytest.fixture
def three_methods():
    for seed, score in enumerate([0.6, 0.8]):
        write_run("s/*/n=1", "reach", seed, [0, score])
        write_run("s/*/n=1", "push", seed, [0, 0.5])
        write_run("s/*/n=10", "reach", seed, [0, 0.7])
        write_run("s/*/n=10", "push", seed, [0, score])
    write_run("s/*/part", "push", 0, [0.1])


def test_names_order_and_reference_lines_are_the_users(cli, drawn, three_methods):
    flags = ["--method=part", "--method=n=10=Ours", "--method=n=1", "--task=reach=Reach"]
    flags += ["--task=push", "--reference=Expert=95%", "--reference=a=b=0.25@push"]
    assert cli("report", "runs", *flags).code == 0
    assert legend(drawn[0]) == ["part (1 seed)", "Ours (2 seeds)", "n=1 (2 seeds)", "Expert", "a=b"]
    levels = {
        panel.get_title(): [x.get_ydata()[0] for x in panel.lines if x.get_marker() == "None"]
        for panel in drawn[0].axes
    }
    assert list(levels.items()) == [("Reach", [95]), ("push", [95, 25]), ("all tasks", [95])]
    assert [list(row.values())[:3] for row in table(figures.IMPROVEMENT)] == [
        ["Ours", "n=1", "0.750"]
    ]
    latex = re.sub(r" \{\\scriptsize.*?\}", "", Path("report/table.tex").read_text())
    assert [line for line in latex.splitlines() if " & " in line] == [
        r"Task & part & Ours & n=1 \\",
        r"Seeds & 1 & 2 & 2 \\",
        r"Reach & -- & \textbf{70.0} & \textbf{70.0} \\",
        r"push & 10.0$^\dagger$ & \textbf{70.0} & 50.0 \\",
        r"All tasks (2) & -- & \textbf{70.0} & 60.0 \\",
    ]
    assert cli("report", "runs", "--method=part").code == 0
    assert not list(Path("report").glob(f"{figures.IMPROVEMENT}.*")), "they were the last report's"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method=n=100"], "There are: n=1; n=10; part"),
        (["--task=Lift"], "There are: push; reach"),
        (["--method=n=1=A", "--method=n=10=A"], "a label of its own"),
        (["--reference=Expert=95"], "such as 0.9 or 90%"),
        (["--reference=Expert=0.9@psuh"], "Did you mean push"),
        (["--width=nan"], "in inches"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(cli, three_methods, flags, message):
    assert message in cli("report", "runs", *flags).err
    assert not Path("report").exists()


def test_names_stay_text(cli):
    write_run(f"{AWKWARD}/*", "reach", 0, [0, 1])
    write_run("plain/*", "reach", 0, [0, 1])
    assert cli("report", "runs").code == 0
    assert table()[0]["name"] == table(figures.IMPROVEMENT)[0]["name"] == f"'{AWKWARD}"
    assert r"| =\$\\bad{\$ a\|b\_c 5% |" in Path("report/table.md").read_text()
    latex = r"=\$\textbackslash{}bad\{\$ a\textbar{}b\_c \\ 5\%"
    assert latex in Path("report/table.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs Debian's texlive-latex-base")
def test_the_latex_table_compiles_with_no_package(cli, drawn, three_methods):
    write_run(f"s/*/{AWKWARD}\n\\end", "reach", 0, [0, 1])
    write_run("s/*/[a-very-long-name] [é--`~^<&#>]", "push", 0, [0, 1])
    assert cli("report", "runs", "--task=reach=[1] R&D", "--task=push=*").code == 0
    page = r"\documentclass{article}\begin{document}\input{report/table.tex}\end{document}"
    Path("paper.tex").write_text(page)
    tex = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    result = subprocess.run(tex, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout


@pytest.mark.slow
def test_a_report_needs_no_torch():
    write_run("ours", "reach", 0, [0, 1])
    command = [sys.executable, "-X", "importtime", "-m", "subgoal_sac", "report", "runs"]
    log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "matplotlib" in imported and "torch" not in imported


def test_the_interquartile_mean_ignores_outliers():
    values = np.array([[0.0], [0.8], [0.9], [1.0]])
    assert interval(values, ["reach"] * 4, "iqm")[0] == pytest.approx([0.85])
    assert interval(values, ["reach"] * 4, "mean")[0] == pytest.approx([0.675])


def test_the_statistics_are_rliables():
    """The figures are from rliable 1.2.0. Its bounds are from other random draws."""
    ours = np.array([[9, 7, 10, 6, 8], [3, 5, 3, 8, 4], [10, 10, 8, 9, 10], [0, 2, 1, 0, 5]]) / 10
    theirs = np.array([[5, 7, 4, 9], [3, 6, 2, 1], [10, 6, 9, 7], [0, 0, 3, 1]]) / 10

    def check(estimate, centre, low, high, slack):
        assert estimate[0] == pytest.approx(centre)
        assert np.array(estimate[1:]) == pytest.approx(np.array([low, high]), abs=slack)

    check(statistics.aggregate(list(ours), "mean"), 0.59, 0.525, 0.66, 0.01)
    check(statistics.aggregate(list(ours), "iqm"), 0.63, 0.54, 0.73, 0.015)
    better = statistics.probability_of_improvement(list(ours), list(theirs))
    check(better, 0.70625, 0.53125, 0.86875, 0.02)
    check(
        np.array(statistics.performance_profile(list(ours)))[:, [0, 25, 30, 50, 75, 90, 100]],
        [0.9, 0.8, 0.7, 0.55, 0.45, 0.2, 0],
        [0.8, 0.75, 0.55, 0.5, 0.3, 0.05, 0],
        [1, 0.9, 0.85, 0.65, 0.6, 0.35, 0],
        0.051,  # one run in twenty
    )

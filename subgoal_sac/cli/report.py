"""`subgoal-sac report`."""

from pathlib import Path

from absl import flags

from subgoal_sac.cli import parsing
from subgoal_sac.core.errors import UserError


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    flags.DEFINE_string("out", "report", "The folder for the figures and tables.", given)
    flags.DEFINE_enum("statistic", "mean", ["mean", "iqm"], "iqm: interquartile mean.", given)
    for flag in ("method", "task"):
        text = f"NAME or NAME=LABEL: a {flag} to show. Repeat it, in the order wanted."
        flags.DEFINE_multi_string(flag, [], text, given)
    flags.DEFINE_multi_string("reference", [], "LABEL=0.9[@TASK]: a line. May be repeated.", given)
    flags.DEFINE_float("width", 6.75, "Of the figures, in inches.", flag_values=given)
    folders = parsing.parse("report DIR... [flags]", given, arguments, positional=True).positional
    if not folders:
        raise UserError("Name the folders that hold the runs: subgoal-sac report checkpoints/runs")
    if not 2 <= given.width <= 20:
        raise UserError("--width is in inches, from 2 to 20. A paper's column is about 3.25.")

    from subgoal_sac.reports import methods, report, results, run_page, tables

    named = [Path(folder).expanduser().resolve() for folder in folders]
    runs, notes = results.find_runs([Path(folder).expanduser() for folder in folders])
    groups, warnings = methods.group_runs(runs, given.method, given.task)
    notes, out = notes + warnings, Path(given.out).expanduser()
    rows = report.write_report(groups, notes, out, given.statistic, given.width, given.reference)
    print(tables.as_markdown(rows, []), *notes, f"Figures and tables are in {out}", sep="\n")
    paged = [each.folder for each in runs if each.folder in named or len(runs) == 1]
    for number, folder in enumerate(paged, 1):
        page = out / (f"run_{number}.html" if len(paged) > 1 else "run.html")
        causes = run_page.write_page(folder, page)
        print(f"The page of {results.shown(folder)} is {page}", *causes[:1], sep="\n")

"""`subgoal-sac report`."""

from pathlib import Path

from absl import flags

from subgoal_sac import storage
from subgoal_sac.cli import parsing
from subgoal_sac.errors import UserError


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    flags.DEFINE_string("out", "report", "The folder for the figures and tables.", given)
    flags.DEFINE_enum("statistic", "mean", ["mean", "iqm"], "iqm: interquartile mean.", given)
    folders = parsing.parse("report DIR... [flags]", given, arguments, positional=True).positional
    if not folders:
        raise UserError("Name the folders that hold the runs: subgoal-sac report checkpoints/runs")

    from subgoal_sac.experiments import figures, results, tables

    groups, notes = results.collect([Path(folder).expanduser() for folder in folders])
    rows, out = tables.final_rows(groups, given.statistic), Path(given.out).expanduser()
    markdown = tables.as_markdown(rows, notes)
    storage.write_text(out / "table.md", markdown)
    storage.write_text(out / "table.csv", tables.as_csv(rows))
    storage.write_text(out / "table.tex", tables.as_latex(rows))
    figures.draw_curves(groups, given.statistic, out)
    print(tables.as_markdown(rows, []), *notes, f"Figures and tables are in {out}", sep="\n")

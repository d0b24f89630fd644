"""The command's arguments and help."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from bitsec_jax import __version__
from bitsec_jax.cli import process
from bitsec_jax.errors import InputError

_BAD_INPUT, _INTERRUPTED = 2, 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(_BAD_INPUT)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="bitsec")
def main() -> None:
    """Choose among statistical models with a known error rate.

    \b
      bitsec select cars.csv -y dist -m line=linear:speed -m 'curve=linear:poly(speed, 2)'
      bitsec select series.txt -m paleo
      bitsec study power.toml --out power.csv

    Results go to standard output, and notes and progress to standard error. The exit status
    is 0 with or without a decision, and 2 for bad input.
    """
    process.print_any_text()
    process.collect_garbage_seldom()


def _option(
    usage: str, description: str, **settings: Any
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """An option, written as its help shows it: its flags, and then the name of its value."""
    words = usage.split()
    metavar = None if words[-1].startswith("-") else words.pop()
    shown = "default" in settings and not isinstance(settings["default"], bool)
    return click.option(*words, metavar=metavar, help=description, show_default=shown, **settings)


@main.command("select")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@_option(
    "-y --response --trait COLUMN",
    "The column to explain. Not needed if a formula names it, or only one can be.",
)
@_option("-m --model SPEC", "A candidate. Give two or more.", multiple=True, required=True)
@_option(
    "--event TEXT",
    "The response is right-censored where this column or comparison is false, as in 'status == 1'.",
)
@_option(
    "--truncated LOW,HIGH",
    "Only values in this range could be recorded. Leave out an end that is open, as in 500,",
)
@_option("--drop", "With --truncated, leave out the rows beyond that range.", is_flag=True)
@_option("--alpha", "The error rate to hold.", default=0.05)
@_option("--criterion NAME", "aic, aicc, aicc2, bic or eic.  [default: aic; aicc for fossils]")
@_option(
    "--rule NAME",
    "strict, closest, thesis, random_rival, best or delta10. strict holds alpha if a candidate "
    "is true; closest needs none to be.",
    default="strict",
)
@_option(
    "--replicates",
    "Data sets to simulate for each rival.  [default: 1999, or fewer once a verdict is settled]",
    type=int,
)
@_option(
    "--risk",
    "Simulate until each verdict is settled, with this chance that the seed changes it.",
    type=float,
)
@_option("--smooth", "Smooth the bootstrap distributions.", is_flag=True)
@_option("--seed", "The same seed gives the same result.", default=0)
@_option(
    "--negligible SHARE",
    "What does not matter, so that a simpler model can be decided: a share of the variation, "
    "such as 0.05, or values of a parameter, as MODEL:PARAMETER=LOW,HIGH.",
    multiple=True,
)
@_option("--by COLUMN", "Select once for each value of this column.")
@_option(
    "--cluster COLUMN", "For many series: those with one value in this column are not independent."
)
@_option(
    "--check/--no-check --diagnose/--no-diagnose",
    "Check that the best model fits, and if not, do not name it as true.  [default: check]",
    default=True,
)
@_option("--terms", "For regressions: show which terms are needed.", is_flag=True)
@_option("--predict FILE", "Predict for the rows of this file, averaging the models.")
@_option("--predict-with NAME", "Predict with this one model.")
@_option(
    "--interval",
    "Predict the mean (confidence), or a new observation.",
    type=click.Choice(["confidence", "prediction"]),
    default="confidence",
)
@_option("--quantile", "Predict this quantile, such as 0.99, in place of the mean.", type=float)
@_option("--level", "The level of a prediction's interval.", default=0.95)
@_option("--json", "Print JSON.", is_flag=True)
@_option(
    "--csv", "Print the table as CSV: the models, or else the terms or predictions.", is_flag=True
)
@_option("--report FILE.html", "Also write a page with plots and a methods paragraph.", type=Path)
@_option("--encoding NAME", "Needed if not UTF-8, UTF-16 or Windows-1252.")
@_option("--separator CHARACTER", "Between cells; also tab or space.  [default: from the file]")
@_option("--decimal", "The decimal mark, where 1,234 leaves it open.", type=click.Choice(".,"))
@_option("--missing TEXT", "A further spelling of a missing value, such as -999.", multiple=True)
@_option("--text COLUMN", "Read this column as categories, just as they are spelt.", multiple=True)
@_option("--sheet NAME", "The sheet of an Excel workbook.")
@_option("--header ROW", "The row of column names, or 0 for none.", type=click.IntRange(0))
@_option("--last-row ROW", "The last row of data.", type=click.IntRange(1))
@_option("--variance COLUMN", "Fossils: the column of variances within samples.")
@_option("--sd COLUMN", "Fossils: the column of standard deviations, instead.")
@_option(
    "--se COLUMN", "Fossils: the column of standard errors, instead. Trees: that of the means."
)
@_option("--n COLUMN", "Fossils: the column of sample sizes.")
@_option("--time COLUMN", "Fossils: the column of ages or elapsed times.")
@_option(
    "--direction",
    "Fossils: larger times are older (age) or younger (elapsed), or the rows' order says which.",
    type=click.Choice(["age", "elapsed", "oldest-first", "youngest-first"]),
)
@_option("--log", "Fossils: take the trait's logarithm, with its variance.", is_flag=True)
@_option("--tree FILE", "Trees: the phylogeny, in Newick or Nexus.")
@_option("--species COLUMN", "Trees: the column of tips' names.  [default: species]")
def _select(**options: object) -> None:
    """Name the best model if every rival can be ruled out.

    FILE is CSV, TSV, text, Excel or Parquet, or - for standard input. Several files, or --by,
    give one table with a row for each series.

    A SPEC is [NAME=]family[:arguments]. Commas separate the arguments, and PARAMETER=VALUE fixes a
    parameter. `bitsec models` lists the families. Quote a SPEC that has spaces or brackets.

    \b
      -m gamma
      -m N1=normal:sd=1
      -m 'curve=linear:speed + I(speed**2)'
      -m 'linear:log(`body mass`) ~ x + C(site)'
      -m 'linear:year, ar=1'
      -m 'linear:speed, sd=speed'
      -m 'glm:dose, family=poisson'
      -m 'zero_inflated:glm:dose, family=poisson, zero=site'
      -m 'subsets:linear:a + b + c + a:b, keep=a, most=3'
      -m mixture:2
      -m 'nonlinear:a*exp(-b*x), start={a=100, b=0.01}'
      -m 'segmented:x, breaks=1'
      -m 'mixed:x, group=site'
      -m paleo                  a fossil series: stasis, urw and grw
      -m paleo.all:pool=false   all ten fossil models, variances unpooled
      -m 'phylo:log(mass)'      with --tree: brownian, pagel, ou and early_burst
    """
    if options["json"] and options["csv"]:
        raise InputError("Give --json or --csv, not both.")
    if options["csv"] and options["terms"] and options["predict"]:
        raise InputError("--csv prints one table. Give --terms or --predict, or use --json.")
    asks = options["predict_with"] or options["quantile"] or options["interval"] != "confidence"
    if asks and not options["predict"]:
        raise InputError("--predict-with, --interval and --quantile go with --predict FILE.")
    process.keep_compiled_programs()
    from bitsec_jax.cli import selecting

    selecting.run_selection(options)


@main.command("study")
@click.argument("path", metavar="STUDY.toml", type=Path)
@_option(
    "--out FILE",
    "Write the table as .csv or .parquet, with the seed, settings and versions; - prints CSV.",
    type=Path,
)
@_option(
    "--checkpoint [FILE]",
    "Keep finished work, so that a rerun resumes or extends it.  [FILE: STUDY.checkpoint]",
    is_flag=False,
    flag_value="",
)
@_option("--scheduler ADDRESS", "Run on this Dask cluster, such as tcp://host:8786.")
@_option("--trials", "In place of the file's.", type=int)
@_option("--seed", "In place of the file's.", type=int)
def _study(**options: object) -> None:
    """Measure error and power by simulation from a known truth.

    A list for n, alpha, rule, criterion or a parameter is swept:

    \b
      models = ["stasis", "walk=random_walk", "trend=directed_walk"]
      truth = "trend"        # a name above, or the SPEC of another model
      params = {start = 0, drift = [0.2, 0.5], sd = 1}
      n = [20, 50, 100]
      trials = 1000

    Models are SPECs: see `bitsec select --help`. The other keys are data (a file of covariates
    or a fossil series, beside the study file), criterion, alpha, rule, replicates, seed, batch,
    checkpoint, progress, smooth, errors_only, check, and negligible, as in negligible = 0.05 or
    negligible.trend.drift = [-0.2, 0.2]. For censored or truncated data, write
    response = {at = "COLUMN"} or response = {low = 5}.
    """
    process.keep_compiled_programs()
    from bitsec_jax.cli import studying

    studying.run_study(options)


@main.command("models")
@click.argument("family", required=False)
def _models(family: str | None) -> None:
    """List the model families and their parameters, or describe one."""
    from bitsec_jax.cli import catalogue

    catalogue.show(family)

"""Flags that several commands share. Those of the library's options are made from their classes."""

import sys
from collections.abc import Callable
from typing import Any, get_args

import click

from clusterkit import options
from clusterkit.options import ColumnRequest, Option, Options, PrepareOptions, ReadOptions
from clusterkit.vocabulary import PlotKind, as_flag

type Decorator = Callable[[Any], Any]
_EVERYDAY = "k c replicates exponent columns exclude standardize categorical output report plot"


class Flag(click.Option):
    section: str | None = None


class Command(click.Command):
    """Lists its flags by section, the everyday ones first."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A page quotes the command that made it."""
        typed, rest = [self.name, *args], super().parse_args(ctx, args)
        if ctx.params.get("report"):
            ctx.params["typed"] = typed
        return rest

    def invoke(self, ctx: click.Context) -> Any:
        """With no input named and none piped in, the help is shown."""
        is_piped = ctx.params.get("source", "") in (None, "-") and not ctx.params.get("scheduler")
        if is_piped and (not sys.stdin or sys.stdin.isatty()):
            raise click.exceptions.NoArgsIsHelpError(ctx)
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Everyday": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                is_everyday = parameter.name in _EVERYDAY.split()
                title = "Everyday" if is_everyday else getattr(parameter, "section", "Running")
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=26)


def section(title: str, *flags: Decorator) -> Decorator:
    def add(function: Any) -> Any:
        for add_flag in reversed(flags):
            add_flag(function).__click_params__[-1].section = title
        return function

    return add


def completing(*words: str, files: bool = False) -> Callable[..., list[Any]]:
    """What the shell offers for a value: those of `words` that fit, or else any `files`."""

    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        fitting = [word for word in words if word.startswith(typed.lower())]
        return fitting or [CompletionItem(typed, type="file")] * files

    return complete


def flag(
    *names: str, value: str | None = None, help: str, offers: tuple[str, ...] = (), **settings: Any
) -> Decorator:
    """`value` names the flag's argument, of which the shell `offers` some. A switch has none."""
    settings = {"metavar": value, **settings} if value else {"is_flag": True, **settings}
    if value == "LIST" and names != ("--names",):
        # Columns that are named twice add up, rather than the first being dropped unseen.
        settings |= {
            "multiple": True,
            "callback": lambda _, __, lists: ",".join(lists) if lists else None,
        }
    if (files := value in ("FILE", "PATH", "START")) or offers:
        settings["shell_complete"] = completing(*offers, files=files)
    return click.option(*names, cls=Flag, help=help, **settings)


def one_of(name: str, words: tuple[str, ...], help: str, **settings: Any) -> Decorator:
    """A flag that takes one of `words`, in any case. The first is the default."""

    def check(context: click.Context, parameter: click.Parameter, typed: str | None) -> str | None:
        return None if typed is None else options.choice(typed, words, name)

    settings = {
        "default": words[0],
        "callback": check,
        "offers": words,
        **settings,
    }
    listed = ", ".join([f"{words[0]} (default)", *words[1:]])
    return flag(name, value="NAME", help=f"{help}: {listed}.", **settings)


source = click.argument(
    "source", metavar="[INPUT]", required=False, shell_complete=completing(files=True)
)


def flags_of(kind: type[Options], names: str = "") -> list[Decorator]:
    """For all its options, or those named. None has a default, so that it shows if it was given."""
    described = kind.described()
    return [_flag_for(name, described[name]) for name in names.split() or described]


def _flag_for(name: str, option: Option) -> Decorator:
    if option.words:
        return one_of(as_flag(name), option.words, option.help, default=None)
    special: dict[str, dict[str, Any]] = {"skip_rows": {"type": int}, "na": {"multiple": True}}
    settings = special.get(name, {})
    spelled = "--header/--no-header" if name == "header" else as_flag(name)
    settings |= {} if option.value else {"default": None}
    return flag(spelled, value=option.value, help=option.help, offers=option.offers, **settings)


_READING = "Reading (worked out from the file unless given)"
file_reading = section(_READING, *flags_of(ReadOptions))
reading = section(
    _READING, *flags_of(ColumnRequest, "columns exclude hide"), *flags_of(ReadOptions)
)
preparing = section(
    "Preparing",
    *flags_of(PrepareOptions, "standardize standardize_rows"),
    *flags_of(ColumnRequest, "categorical"),
    *flags_of(PrepareOptions, "log missing"),
    *flags_of(ColumnRequest, "weights"),
)
pictures = section(
    "Pictures (INPUT is PNG, JPEG, TIFF, WebP, BMP or GIF; -o is one of the first three)",
    *flags_of(PrepareOptions, "color_space"),
    flag("--smooth", value="N", help="Take medians over N by N pixels, before and after the fit."),
)

output = (
    flag(
        "-o",
        "--output",
        value="FILE",
        help="Write here; .tsv, .xlsx, .parquet, .jsonl, .arrow and .gz choose the format.",
    ),
    flag(
        "--output-format",
        value="NAME",
        type=click.Choice(tuple(options.OUTPUT_FORMATS), case_sensitive=False),
        help=f"The format for a pipe: {', '.join(options.OUTPUT_FORMATS)}.",
    ),
    flag("--no-output-header", help="Leave out the header line."),
)
plot = flag("--plot", value="FILE", help="Draw a plot: .png, .svg or .pdf.")
plot_columns = flag(
    "--plot-columns",
    value="LIST",
    help="Two or three columns to plot (default: principal components).",
)
[truth] = flags_of(ColumnRequest, "truth")


def emit(*words: str) -> Decorator:
    return one_of("--emit", words, "What to write", default=None)


def fit_writing(*emits: str) -> Decorator:
    return section(
        "Writing",
        emit("rows", "idx", *emits, "profile", "json"),
        flag("--names", value="LIST", help="Name the clusters, in a `cluster_name` column."),
        *output,
        flag("--save", value="PATH", help="Save every output: x.mat, x.json or a folder."),
        flag("--save-model", value="FILE", help="Save a model for `clusterkit predict`."),
        flag("--report", value="FILE", help="Write a page to pass on: a .html file."),
        flag(
            "--show", value="LIST", help="Columns to give in full in summaries, with typical rows."
        ),
        plot,
        one_of("--plot-kind", get_args(PlotKind), "What to plot", default=None),
        plot_columns,
        truth,
    )


seed = flag("--seed", value="N", default="0", help="As MATLAB's rng(N) (default: 0), or random.")
scheduler = flag(
    "--scheduler", value="ADDRESS", help="Run on Dask (or `local`); INPUT is a folder or glob."
)


def running(*extra: Decorator) -> Decorator:
    return section(
        "Running",
        *extra,
        flag("--threads", value="N", help="Threads to use (default: all). Never changes a result."),
        flag("--max-memory", value="SIZE", help="Work from a scratch file past this, such as 2GB."),
        one_of("--display", options.DISPLAYS, "What to show"),
        flag("-q", "--quiet", help="Show only warnings and errors."),
    )

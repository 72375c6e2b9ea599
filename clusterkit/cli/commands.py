"""The commands: each one's flags, and one call. A method's command is made from its record."""

from typing import Any

import click

from clusterkit import options
from clusterkit.cli import flags
from clusterkit.cli.flags import flag, flags_of, one_of
from clusterkit.method import METHODS, Method
from clusterkit.options import FcmOptions


class _Commands(click.Group):
    command_class = flags.Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *METHODS})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        method = METHODS.get(cmd_name)
        return _command_for(method) if method else super().get_command(ctx, cmd_name)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="clusterkit", prog_name="clusterkit")
def commands() -> None:
    """\b
    clusterkit kmeans iris.csv -k 4 --replicates 5
    clusterkit fcm iris.csv -c 4 --exponent 2
    clusterkit iris | clusterkit kmeans -k 3 | head

    MATLAB's kmeans and fcm for tables. Data goes to standard output, the report to standard error.
    """


def _command_for(method: Method) -> click.Command:
    help = "The number of clusters; auto or a range such as 2:8 chooses."
    count = flag(*method.counts, method.count_name, value=method.count_name.upper(), help=help)

    @click.command(method.name, flags.Command, help=method.usage, short_help=method.summary)
    @flags.source
    @flags.section("Clustering", count, *flags_of(method.options))
    @flags.reading
    @flags.preparing
    @flags.fit_writing(*(name for name in method.outputs if name != "IDX"))
    @flags.pictures
    @flags.running(flags.seed, flags.scheduler)
    def command(**given: Any) -> None:
        from clusterkit.jobs.fitting import run_fit

        run_fit(method, given)

    return command


@commands.command(short_help="Assign new rows with a saved model.")
@click.argument("model", shell_complete=flags.completing(files=True))
@flags.source
@flags.section(
    "Writing",
    flags.emit("rows", "idx", "D", "U"),
    *flags_of(FcmOptions, "min_membership"),
    *flags.output,
    flag("--hide", value="LIST", help="Columns to keep out of a workbook."),
)
@flags.file_reading
@flags.running(flags.scheduler)
def predict(**given: Any) -> None:
    """\b
    clusterkit kmeans jan.csv -k 5 --standardize --save-model segments.json > labelled.csv
    clusterkit predict segments.json feb.csv > feb-labelled.csv

    Assign the rows of INPUT (or standard input) with MODEL. Columns are matched by name.
    """
    from clusterkit.jobs.predicting import run_predict

    run_predict(given)


@commands.command(short_help="Choose the number of clusters.")
@flags.source
@flags.section(
    "Choosing",
    flag("-k", "-c", "k", value="RANGE", help="The counts to try (default: 1:10)."),
    flag(
        "--criterion",
        value="NAME",
        offers=(*options.CRITERIA["kmeans"], *options.CRITERIA["fcm"], "all"),
        help=f"For kmeans: {', '.join(options.CRITERIA['kmeans'])}. "
        f"For fcm: {', '.join(options.CRITERIA['fcm'])}. Or all. The first is the default.",
    ),
    one_of("--method", tuple(options.CRITERIA), "The method"),
    flag(
        "--distance",
        value="NAME",
        offers=options.DISTANCES + options.NORMS,
        help="As in kmeans or fcm.",
    ),
    *flags_of(FcmOptions, "exponent"),
    flag(
        "--start",
        value="NAME",
        offers=(*options.KMEANS_STARTS, "random"),
        help="A rule, as in kmeans or fcm. It turns the remedies off.",
    ),
    flag("--replicates", value="N", help="Starts for each count (default: 5, and 1 for fcm)."),
    *flags_of(FcmOptions, "max_iter"),
    flag("--refine", help="Search for the best total at each count, as in kmeans."),
)
@flags.reading
@flags.preparing
@flags.section("Writing", *flags.output, flags.plot)
@flags.running(flags.seed)
def evalclusters(**given: Any) -> None:
    """\b
    clusterkit evalclusters iris.csv -k 1:10
    clusterkit evalclusters iris.csv -k 1:6 --criterion all --plot criteria.png
    clusterkit evalclusters iris.csv -k 2:8 --method fcm

    Cluster INPUT for each count, and write a criterion's value for each as CSV.
    """
    from clusterkit.jobs.judging import run_evalclusters

    run_evalclusters(given)


@commands.command(short_help="k-means against FCM on the same data.")
@flags.source
@flags.section(
    "Comparing",
    flag(
        "-k",
        "-c",
        "k",
        value="K",
        required=True,
        help="The number of clusters, or a range such as 1:4.",
    ),
    flags.truth,
    flag(
        "--start",
        value="NAME",
        offers=options.KMEANS_STARTS,
        help="A rule for k-means; plus keeps MATLAB's result.",
    ),
    flag("--replicates", value="N", help="Starts for k-means (default: 5)."),
    *flags_of(FcmOptions, "exponent max_iter min_improvement"),
)
@flags.reading
@flags.preparing
@flags.section("Writing", *flags.output, flags.plot, flags.plot_columns)
@flags.running(flags.seed)
def compare(**given: Any) -> None:
    """\b
    clusterkit compare iris.csv -k 4 --truth species
    clusterkit compare iris.csv -k 1:4 --plot compare.png

    Fit both methods to INPUT, and write a line of CSV for each method and count.
    """
    from clusterkit.jobs.judging import run_compare

    run_compare(given)


@commands.command(short_help="Write Fisher's Iris data as CSV.")
@flags.section("Writing", *flags.output)
def iris(output: str | None, output_format: str | None, no_output_header: bool) -> None:
    """\b
    clusterkit iris > iris.csv
    clusterkit iris | clusterkit kmeans -k 3

    Write Fisher's 150 irises (MATLAB's `meas` and `species`) as CSV.
    """
    from sklearn.datasets import load_iris

    from clusterkit.io.destination import Destination, names_a_format
    from clusterkit.saving.outputs import write_table

    destination = Destination(output, output_format)
    destination.check_table()
    iris = load_iris()
    names = [name.removesuffix(" (cm)").replace(" ", "_") for name in iris.feature_names]
    # As text, 5.0 keeps the decimal that Fisher's table gives it.
    is_text = destination.suffix in (".csv", ".tsv") or not names_a_format(destination.suffix)
    measurements = iris.data.astype(str) if is_text else iris.data
    columns = dict(zip(names, measurements.T, strict=True))
    with destination.open() as sink:
        write_table(
            columns | {"species": iris.target_names[iris.target]}, sink, not no_output_header
        )

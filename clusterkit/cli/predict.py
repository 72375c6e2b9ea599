from typing import Any

import click

from clusterkit.cli import flags


@click.command("predict", cls=flags.Command, short_help="Assign new rows with a saved model.")
@click.argument("model", shell_complete=flags.completing(files=True))
@flags.source
@flags.section(
    "Writing",
    flags.emit("rows", "idx", "D", "U"),
    flags.min_membership,
    *flags.output,
    flags.flag("--hide", value="LIST", help="Columns to keep out of a workbook."),
)
@flags.file_reading
@flags.running(flags.scheduler)
def command(**given: Any) -> None:
    """\b
    clusterkit kmeans jan.csv -k 5 --standardize --save-model segments.json > labelled.csv
    clusterkit predict segments.json feb.csv > feb-labelled.csv

    Assign the rows of INPUT (or standard input) with MODEL. Columns are matched by name.
    """
    from clusterkit.jobs.predict_job import run_predict

    run_predict(given)

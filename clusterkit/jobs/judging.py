"""The courses of `evalclusters` and `compare`."""

from clusterkit import options
from clusterkit.api.judging import compare, evalclusters
from clusterkit.jobs.fitting import plot_job
from clusterkit.jobs.job import Given, Job
from clusterkit.options import TRUTH, FcmOptions
from clusterkit.report.summary import comparison_report, evaluation_report
from clusterkit.saving.outputs import comparison_table, evaluation_table

_RUNS = "start", "replicates", "max_iter"


def run_evalclusters(flags: Given) -> None:
    counts = (
        None
        if options.is_auto(flags["k"])
        else flags["k"] and options.cluster_counts(flags["k"], "-k")
    )
    options.criteria(flags["method"], flags["criterion"])
    job = Job(flags)
    destination, plot = job.destination(), plot_job(job)
    own = job.keywords("criterion", "method", "distance", "exponent", "refine", *_RUNS)
    with job.loaded() as (_, source):
        evaluation = evalclusters(source, counts, **own)
        job.console.end_bar()
        job.console.report(evaluation_report(evaluation))
        if plot:
            from clusterkit.report.plots import evaluation_plot

            plot.file.write(evaluation_plot(evaluation))
        job.write_summary(evaluation_table(evaluation), destination)


def run_compare(flags: Given) -> None:
    counts = options.cluster_counts(flags["k"], "-k")
    FcmOptions.of(flags)
    job = Job(flags)
    destination, plot = job.destination(), plot_job(job)
    with job.loaded() as (table, source):
        if plot:
            plot.choose_columns(table, source)
        contests = compare(
            source, counts, **job.keywords("exponent", "min_improvement", "hide", *_RUNS)
        )
        is_hidden = source.left_out_as(TRUTH) in contests[0].kmeans.source.hidden
        classes = [] if is_hidden else source.truth_names
        job.console.end_bar()
        job.console.report(comparison_report(contests, flags["truth"], classes))
        if plot:
            from clusterkit.report.plots import comparison_plot

            plot.file.write(comparison_plot(contests, plot.columns))
        job.write_summary(comparison_table(contests), destination)

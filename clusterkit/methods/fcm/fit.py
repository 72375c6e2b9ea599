"""FCM from start to finish: replicates, then the remedy for a collapse or a poor minimum."""

from clusterkit.data.dataset import Dataset
from clusterkit.errors import ConvergenceWarning
from clusterkit.events import RunChosen
from clusterkit.methods.fcm.remedies import Remedies
from clusterkit.methods.fcm.runs import FcmFit, Runner
from clusterkit.methods.run_plan import RunPlan
from clusterkit.options import FcmOptions


def fit(data: Dataset, c: int, options: FcmOptions, plan: RunPlan) -> FcmFit:
    runner, start, replicates = Runner(data, c, options, plan), plan.start, plan.replicates
    remedies = Remedies(runner, plan.stream.aside()) if start is None else None
    runs = [
        runner.run(runner.start_for(start, number), runner.exponent, replicates)
        for number in range(replicates)
    ]
    best = min(runs, key=lambda run: run.rank)
    # A run that the user's rule stopped early has reached neither a collapse nor a minimum.
    result = FcmFit(best, runs, not best.is_premature and runner.coincide(best.prototypes))
    if remedies and c > 1 and not best.is_premature:
        remedies.refit(result)
    if remedies and result.coincide and options.exponent is None:
        remedies.lower_exponent(result)
    if result.coincide:
        remedy = "leave out --start, or " if start is not None else ""
        message = (
            f"Some centres coincide at exponent {result.run.exponent:g}, so their memberships "
            f"mean little; {remedy}try a lower --exponent or fewer clusters."
        )
        result.warnings.append(ConvergenceWarning(message))
    if not result.run.converged:
        message = f"Failed to converge in {len(result.run.objectives)} iterations."
        if result.run.is_premature:
            message = (
                f"--min-improvement {options.min_improvement:g} stopped the run at iteration "
                f"{len(result.run.objectives)}, with memberships far from settled; "
                "leave it out, or give a lower one."
            )
        result.warnings.append(ConvergenceWarning(message))
    chosen = 1 + [run is result.run for run in runner.runs].index(True)
    plan.listen(RunChosen(chosen, result.run.objectives[-1]))
    return result

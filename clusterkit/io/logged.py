"""`--log`: the columns that it names, or those that it picks."""

import numpy as np

from clusterkit.data.input import Input
from clusterkit.data.preparation import has_long_tail
from clusterkit.errors import OptionError
from clusterkit.events import Listener, Note
from clusterkit.io.naming import Finder
from clusterkit.options import Selection, is_auto
from clusterkit.support.words import listing

_SAMPLE_CELLS = 1_000_000


def logged_columns(log: Selection, source: Input, listen: Listener) -> list[str]:
    """Positions count the table's columns, as they do for `--columns`."""
    schema = source.schema
    if is_auto(log):
        numeric = np.flatnonzero(~schema.is_level)
        sample = source.rows.sample(_SAMPLE_CELLS, whole=False)[:, numeric]
        names = [schema.names[j] for j in numeric[has_long_tail(sample)]]
        found = listing([f'"{name}"' for name in names], 20)
        listen(Note(f"Long tails, so logged: {found}." if names else "No column has a long tail."))
        return names
    owners = schema.owners(source.header)
    # A list's items have names of their own too, after the table's columns.
    header = list(dict.fromkeys([*source.header, *schema.columns]))
    names = [header[at] for at in Finder(source.name, header).select(log, "--log")]
    for name in sorted(set(names) - ({*owners, *schema.columns} - set(schema.levels))):
        why = "is a category" if name in schema.levels else "is not one of the columns clustered on"
        raise OptionError(f'--log: "{name}" {why}')
    wanted = set(names)
    return [own[0] for own in zip(schema.names, owners, strict=True) if wanted.intersection(own)]

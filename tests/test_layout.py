"""What the layers' contracts in pyproject.toml cannot say."""

import grimp
import numpy as np
from scipy.sparse.csgraph import connected_components


def test_no_circle_of_imports_has_more_than_four_files():
    """Imports inside functions, and those for types alone, count too."""
    graph = grimp.build_graph("clusterkit", cache_dir=None)
    modules = np.array(sorted(graph.modules - {"clusterkit"}))
    links = [
        np.isin(modules, list(graph.find_modules_directly_imported_by(module)))
        for module in modules.tolist()
    ]
    _, circles = connected_components(np.array(links), connection="strong")
    assert modules[np.bincount(circles)[circles] > 4].tolist() == []

"""Pictorial structures on regular grids, with learnt patch scales and a native core.

Training is in `pictorial_structures.scale_search`, apart so that detection need not load SciPy.
"""

from pictorial_structures._core import VERSION as __version__
from pictorial_structures.appearance import LOG_PRIOR, MAP_SHIFT, Appearance
from pictorial_structures.graph import Graph, Solution, range_minimum, solve
from pictorial_structures.structure import Match, Structure

__all__ = [
    "LOG_PRIOR",
    "MAP_SHIFT",
    "Appearance",
    "Graph",
    "Match",
    "Solution",
    "Structure",
    "__version__",
    "range_minimum",
    "solve",
]

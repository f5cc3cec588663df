"""Single ops against PyTorch and torchvision.

Each call is compared with its gradients, and some in float64 with the gradients of their gradient.
"""

import warnings
from collections.abc import Iterator, Sequence

from harness import Case, Context

from suites import (
    _ops_arrangements,
    _ops_axes,
    _ops_elementwise,
    _ops_functions,
    _ops_layers,
    _ops_searches,
    _ops_vision,
)
from suites._ops_draw import Draw, Maker


def cases(context: Context, makers: Sequence[Maker]) -> Iterator[Case]:
    """The makers take turns, so that every op is called and the first cases make a broad sample."""
    for number in range(context.count):
        draw = Draw(context.rng)
        yield draw.case(makers[number % len(makers)](draw))


def run(context: Context) -> None:
    warnings.filterwarnings("ignore", "Using padding='same'")  # It only says that PyTorch makes a copy.
    families = {
        "elementwise": _ops_elementwise.MAKERS,
        "axes": _ops_axes.MAKERS,
        "layers": _ops_layers.MAKERS,
        "products": _ops_layers.PRODUCT_MAKERS,
        "functions": _ops_functions.MAKERS,
        "searches": _ops_searches.MAKERS,
        "vision": _ops_vision.MAKERS,
        "arrangements": _ops_arrangements.MAKERS,
    }
    for name, makers in families.items():
        context.compare(f"ops_{name}", cases(context, makers), sample_bytes=100_000)

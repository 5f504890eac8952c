"""Inputs beyond images, speed and command, which a planner may ask for by name."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from drivepolicy.base.errors import InputError, summary_of
from drivepolicy.base.plugins import check_trusted, import_object, is_import_path
from drivepolicy.world.navigation import ROUTE_POINTS, route_ahead
from drivepolicy.world.scene import WorldState


@dataclass(frozen=True)
class ExtraInput:
    """An array of fixed shape that becomes one more token for the head.

    Args:
        shape: The shape of the array.
        read: Gives the array for a `WorldState`. Read only what a real vehicle could know.
        mirror: Gives the array as it would be with left and right swapped, for augmentation.
        unit: A typical size of its values. The network sees them divided by this.
    """

    shape: tuple[int, ...]
    read: Callable[[WorldState], ArrayLike]
    mirror: Callable[[np.ndarray], ArrayLike]
    unit: float = 1.0


def _route(state: WorldState) -> np.ndarray:
    return route_ahead(state.route.path, state.station, state.pose[2], state.scale)


EXTRAS = {
    "route": ExtraInput((ROUTE_POINTS, 2), _route, lambda points: points * (1, -1), unit=20.0)
}


def find_extra(name: str) -> ExtraInput:
    """By one of the names in `EXTRAS`, or as `module:attribute`."""
    extra = import_object(name) if is_import_path(name) else EXTRAS.get(name)
    if not isinstance(extra, ExtraInput):
        raise InputError(
            f"'{name}' is no extra input; give {', '.join(EXTRAS)}, or a drivepolicy.ExtraInput "
            "of your own as module:attribute"
        )
    return extra


def read_extras(names: Iterable[str], state: WorldState) -> dict[str, np.ndarray]:
    values = {}
    for name in names:
        read = find_extra(name).read
        try:
            values[name] = read(state)
        except Exception as error:
            raise InputError(f"the extra input {name} fails: {summary_of(error)}") from error
    return checked_extras(values, extra_shapes(values))


def extra_shapes(names: Iterable[str]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(find_extra(name).shape) for name in names}


def checked_extras(
    values: Mapping[str, ArrayLike], shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, np.ndarray]:
    """Copies as float32, of those that `shapes` names."""
    return {name: _checked(name, values.get(name), shape) for name, shape in shapes.items()}


def _checked(name: str, value: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(value, np.float32)
    if array.shape != shape or not np.isfinite(array).all():
        given = "missing" if value is None else f"{array.tolist()!s:.80}"
        raise InputError(
            f"the extra input {name} is {given}; give finite numbers of the shape {list(shape)}"
        )
    return array


def check_extras_trusted(names: Iterable[str], allowed_modules: Collection[str]) -> None:
    for name in filter(is_import_path, names):
        check_trusted(name, allowed_modules)

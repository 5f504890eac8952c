"""The keywords of a public function, read from its signature, and the checks on them."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from types import UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    TypedDict,
    Union,
    get_args,
    get_origin,
)

from drivepolicy.base.choices import Precision, SamplerName
from drivepolicy.base.errors import InputError
from drivepolicy.base.files import remove_partials, sole_writer

if TYPE_CHECKING:
    from drivepolicy.world.planner import AnyPlanner


type PathLikeOrText = str | PathLike[str]
type PlannerLike = str | Path | AnyPlanner
Count = Annotated[int, 1]  # the number is the lowest that is allowed
CountOrZero = Annotated[int, 0]
RouteLength = Annotated[int, 30]  # m
REQUIRED = inspect.Parameter.empty
REPEATED_FLAGS = {"allowed_modules": "--allow-module"}  # one is given at a time


class SamplingSettings(TypedDict, total=False):
    """How a trained policy samples. By default, it does so as its config said.

    Args:
        sampler: For a diffusion head.
        sampling_steps: For a diffusion head, from 1 to 100.
        temperature: Scales diffusion's noise, or ACT's latent.
        plans: How many to sample. One of them is chosen.
        allowed_modules: Lets a policy file import classes from this module of yours.
    """

    sampler: SamplerName
    sampling_steps: Count
    temperature: float
    plans: Count
    allowed_modules: Sequence[str]


class PlannerSettings(SamplingSettings, total=False):
    """The sampling settings, and how PyTorch runs a trained policy.

    Args:
        device: Such as cuda. By default, the CPU.
        precision: By default fp32, but for a segmenter's backbone bf16 where that is faster.
        compile: Use torch.compile, which takes a minute to start.
    """

    device: str
    precision: Precision
    compile: bool


@dataclass(frozen=True)
class Keyword:
    name: str
    default: Any
    kind: type = str  # of its value, or of each of them
    is_list: bool = False
    choices: tuple[str, ...] = ()
    lowest: int | None = None

    def checked(self, value: Any) -> Any:
        if value is None and self.default is None:
            return None
        if self.choices and value not in self.choices:
            raise InputError(f"`{self.name}` is {value!r}; choose from {', '.join(self.choices)}")
        if self.lowest is not None:
            if not (isinstance(value, Integral) and int(value) >= self.lowest):
                raise InputError(
                    f"`{self.name}` is {value!r}; it must be at least {self.lowest}, and whole"
                )
            return int(value)
        if self.kind is float and not isinstance(value, Real):
            raise InputError(f"`{self.name}` is {value!r}; give a number")
        return [value] if self.is_list and isinstance(value, str) else value


def flag_of(keyword: str) -> str:
    """Its option on the command line."""
    return REPEATED_FLAGS.get(keyword, f"--{keyword.replace('_', '-')}")


def keywords_of(function: Callable[..., Any]) -> Iterator[Keyword]:
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind == parameter.VAR_KEYWORD:
            [settings] = get_args(parameter.annotation)
            yield from (_keyword(name, None, x) for name, x in settings.__annotations__.items())
        elif parameter.kind == parameter.VAR_POSITIONAL:
            yield Keyword(parameter.name, REQUIRED, is_list=True)
        else:
            yield _keyword(parameter.name, parameter.default, parameter.annotation)


def _keyword(name: str, default: Any, annotation: Any) -> Keyword:
    if get_origin(annotation) in (Union, UnionType):
        annotation = get_args(annotation)[0]  # the others are None, or objects for Python alone
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return Keyword(name, default, choices=arguments)
    if origin is Annotated:
        return Keyword(name, default, int, lowest=arguments[1])
    kind = annotation if annotation in (float, bool) else str
    return Keyword(name, default, kind, is_list=origin is Sequence)


def checks_keywords[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Refuses an unknown keyword, or a value that its annotation rules out, before any work."""
    keywords = {keyword.name: keyword for keyword in keywords_of(function)}

    @functools.wraps(function)
    def checking(*args: Any, **kwargs: Any) -> R:
        if unknown := sorted(kwargs.keys() - keywords.keys()):
            raise InputError(
                f"{function.__name__} has no keyword `{unknown[0]}`; it has {', '.join(keywords)}"
            )
        return function(*args, **{x: keywords[x].checked(value) for x, value in kwargs.items()})

    return checking


def output_file(name: str, path: PathLikeOrText | None) -> Path | None:
    """Checked at the start, so that a long run does not fail at its very end."""
    if path is None:
        return None
    if (path := Path(path)).is_dir():
        raise InputError(f"`{name}`: {path} is a folder; name a file")
    _check_folder(name, path.parent)
    remove_partials(path.resolve().parent, path.resolve().name)
    return path


def output_folder(path: PathLikeOrText | None) -> AbstractContextManager[None]:
    """Keeps other writers out of `out`."""
    if path is None:
        return nullcontext()
    _check_folder("out", Path(path))
    return sole_writer(Path(path))


def _check_folder(name: str, path: Path) -> None:
    existing = next(each for each in (path, *path.absolute().parents) if each.exists())
    if not existing.is_dir():
        raise InputError(f"`{name}`: {existing} is a file; name a folder")

"""The values that keywords and options can take. Reading them loads no numerical library."""

from typing import Any, Literal, get_args

from drivepolicy.base.errors import InputError

Split = Literal["train", "val", "test", "all"]
LoggedImages = Literal["photos", "rendered", "textured", "classes", "blank"]  # on the logged path
DrivenImages = Literal["rendered", "textured", "classes", "reprojected", "blank"]  # anywhere
ImageKind = Literal[LoggedImages, DrivenImages]
Weather = Literal["sun", "overcast", "dusk", "night", "rain", "fog"]
Suite = Literal["basic", "hard"]
Mode = Literal["receding", "chunk", "ensemble"]
TrafficMode = Literal["replay", "reactive", "generated"]
ProtocolName = Literal["vad", "uniad", "sparsedrive", "bevplanner"]
NavsimProtocol = Literal["pdms", "epdms"]
AnyProtocol = Literal[ProtocolName, NavsimProtocol]
SamplerName = Literal["ddpm", "ddim", "dpm-solver"]
Precision = Literal["fp32", "bf16"]
TableFormat = Literal["text", "markdown", "latex"]


def check_choice(name: str, value: object, choices: Any) -> None:
    """`choices` is one of the types above."""
    if value not in get_args(choices):
        raise InputError(f"`{name}` is {value!r}; choose from {', '.join(get_args(choices))}")

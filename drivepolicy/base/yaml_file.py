"""Reads the small YAML files that users write by hand."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, YAMLError

from drivepolicy.base.errors import InputError
from drivepolicy.base.limits import RIG_BYTES, read_at_most

_MOST_VALUES = 100_000  # with aliases written out, which can multiply without bound


def read_yaml(path: Path, keys: Collection[str] = ()) -> Any:
    """Scalars stay text, so that a camera named 01 or `on` keeps its name. Null is None.

    A top-level entry with an anchor is a template, and is left out, unless it is one of `keys`.
    """
    try:
        root = YAML(typ="safe", pure=True).compose(read_at_most(path, RIG_BYTES))
        content = root and _plain(root, iter(range(_MOST_VALUES)))
    except (YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{path} is not valid YAML: {cause}") from error
    for key, value in root.value if isinstance(root, MappingNode) else ():
        if value.anchor and key.value not in keys:
            content.pop(key.value, None)
    return content


def _plain(node: Node, budget: Iterator[int]) -> Any:
    if next(budget, None) is None:
        raise YAMLError(f"with its aliases it has over {_MOST_VALUES:,} values")
    if isinstance(node, ScalarNode):
        return None if node.tag == "tag:yaml.org,2002:null" else node.value
    if not isinstance(node, MappingNode):
        return [_plain(item, budget) for item in node.value]
    own: dict[str, Any] = {}
    for key, value in node.value:
        if not isinstance(key, ScalarNode) or key.value in own:
            raise YAMLError(f"line {key.start_mark.line + 1} has a duplicate key, or no plain one")
        own[key.value] = _plain(value, budget)
    merged = own.pop("<<", [])
    for defaults in merged if isinstance(merged, list) else [merged]:
        if not isinstance(defaults, dict):
            raise YAMLError(f"the '<<' below line {node.start_mark.line} must merge mappings")
        own |= {key: value for key, value in defaults.items() if key not in own}
    return own

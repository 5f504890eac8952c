"""A command's options, made from the signature and the docstring of its function."""

import re
from argparse import ArgumentParser
from collections.abc import Callable, Collection
from typing import Any

import docstring_parser

from drivepolicy.api.keywords import (
    REPEATED_FLAGS,
    REQUIRED,
    Keyword,
    PlannerSettings,
    SamplingSettings,
    flag_of,
    keywords_of,
)

_KEYWORD_IN_TEXT = re.compile(r"`([\w.]+)(?:=([^`]*))?`")


def add_keywords(
    parser: ArgumentParser, function: Callable[..., Any], positional: Collection[str]
) -> None:
    helps = {
        parameter.arg_name.lstrip("*"): " ".join((parameter.description or "").split())
        for described in (SamplingSettings, PlannerSettings, function)
        for parameter in docstring_parser.parse(
            described.__doc__ or "", docstring_parser.Style.GOOGLE
        ).params
    }
    for keyword in keywords_of(function):
        text = helps[keyword.name].replace("`", "").replace("%", "%%")
        if keyword.name in positional:
            parser.add_argument(keyword.name, nargs="+" if keyword.is_list else None, help=text)
        else:
            text += "" if keyword.default in (None, REQUIRED) else f" Default: {keyword.default}."
            parser.add_argument(
                flag_of(keyword.name), dest=keyword.name, help=text, **_form(keyword)
            )


def _form(keyword: Keyword) -> dict[str, Any]:
    """An option that is not given is None, and the function's own default then applies."""
    if keyword.kind is bool:
        return {"action": "store_true", "default": None}
    if keyword.name in REPEATED_FLAGS:
        return {"action": "append", "metavar": "NAME"}
    return {
        "type": keyword.kind,
        "choices": keyword.choices or None,
        "nargs": "+" if keyword.is_list else None,
        "required": keyword.default is REQUIRED,
        "metavar": "N" if keyword.kind is int else None,
    }


def spell_as_options(message: str, flag_for: Callable[[str], str | None]) -> str:
    """Turns `images='blank'` into --images blank, for each keyword that has a flag."""

    def as_option(match: re.Match[str]) -> str:
        if (flag := flag_for(match[1])) is None:
            return match[0]
        return flag if match[2] is None else f"{flag} {_unquoted(match[2])}"

    return _KEYWORD_IN_TEXT.sub(as_option, message)


def _unquoted(value: str) -> str:
    quoted = re.fullmatch(r"\[?(['\"])(.*)\1\]?", value)
    return quoted[2] if quoted else value

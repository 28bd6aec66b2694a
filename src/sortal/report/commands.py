"""Writes a command to suggest, with those of the user's flags that it takes."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

from sortal.options import PATHS, Options, options_of


def command_line(path: str, arguments: Sequence[object], options: Options) -> str:
    """Returns a line for the shell. `path` is one of `PATHS`, and says which options are kept."""
    function = path.split(":")[0]

    def flags() -> Iterator[object]:
        for name, option in options_of(function).items():
            if name not in PATHS[path].split() or option.is_default(
                options.get(name, option.default)
            ):
                continue
            names, value = option.flag.split()[0].split("/"), options[name]
            if option.type is bool:
                yield names[0] if value else names[-1]
            else:
                for each in value if isinstance(value, list | tuple) else [value]:
                    yield from (names[0], each)

    return shlex.join(map(str, ["sortal", function, *arguments, *flags()]))

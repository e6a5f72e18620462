"""Give each parameter of a docstring its own entry in the API reference.

Otherwise all the names in an entry such as "l2, l1" get the type and default of the first.
"""

import re

import griffe

_SECTION = re.compile(r"(?<=^Parameters\n-{10}\n)(?:.+\n?)+", re.MULTILINE)
_SHARED_ENTRY = re.compile(r"^([\w*]+(?:, [\w*]+)+)(.*\n?(?: .+\n?)*)", re.MULTILINE)


def _apart(entry: re.Match[str]) -> str:
    names, rest = entry.groups()
    return "".join(f"{name}{rest.rstrip()}\n" for name in names.split(", "))


class OneEntryEach(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = _SECTION.sub(
                lambda section: _SHARED_ENTRY.sub(_apart, section[0]), obj.docstring.value
            )

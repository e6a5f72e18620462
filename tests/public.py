"""Find everything that a user can reach by name from the three public modules."""

import inspect
from functools import cached_property

import maxent as me

EXPORTED = {
    f"{module.__name__}.{name}".removeprefix("maxent."): getattr(module, name)
    for module in (me, me.plots, me.testing)
    for name in module.__all__
}
CLASSES = {name: thing for name, thing in EXPORTED.items() if inspect.isclass(thing)}


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("maxent.")


def _members():
    """By qualified name, so that an inherited member comes once."""
    for kind in CLASSES.values():
        for name in dir(kind):
            member = inspect.getattr_static(kind, name)
            is_property = isinstance(member, property | cached_property)
            for wrapped in "fget", "func", "__func__":
                member = getattr(member, wrapped, member)
            if not name.startswith("_") and inspect.isfunction(member) and _is_ours(member):
                yield member.__qualname__, member, is_property


FUNCTIONS = {name: thing for name, thing in EXPORTED.items() if name not in CLASSES}
METHODS = {name: member for name, member, is_property in _members() if not is_property}
PROPERTIES = {name: member for name, member, is_property in _members() if is_property}


def fields(kind):
    """The public annotated attributes of a class, each with its annotation and its owner."""
    return {
        name: (annotation, owner)
        for owner in filter(_is_ours, reversed(kind.__mro__))
        for name, annotation in inspect.get_annotations(owner).items()
        if not name.startswith("_")
    }


def parameters(thing):
    """Those of a function or of a class's own constructor, by name, without `self`."""
    if inspect.isclass(thing) and issubclass(thing, Exception) and not _is_ours(thing.__init__):
        return {}
    found = inspect.signature(thing).parameters
    return {name: found[name] for name in found if name not in ("self", "cls")}

"""Save and load fitted models, as JSON that holds data only.

This is the envelope: a format's name and version, a checksum, and a safe write. Each kind of model
says what goes inside.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from maxent.classifiers import storage as linear
from maxent.classifiers.linear_model import LinearModel
from maxent.presence import storage as presence
from maxent.presence.estimator import PresenceMaxEnt

if TYPE_CHECKING:
    from maxent.classifiers.logistic import LogisticRegression
    from maxent.classifiers.probit import ProbitRegression

MOST_BYTES = 1 << 30


class Format(NamedTuple):
    name: str
    version: int
    """The one that is written. `restore` also reads every earlier one."""
    kind: type
    describe: Callable[[Any], dict[str, Any]]
    restore: Callable[[dict[str, Any]], Any]


_FORMATS = [
    Format("maxent-linear-classifier", 2, LinearModel, linear.describe, linear.restore),
    Format("maxent-presence", 1, PresenceMaxEnt, presence.describe, presence.restore),
]


def save(model: LinearModel | PresenceMaxEnt, path: str | os.PathLike[str]) -> None:
    """Write what a fitted logit, probit or species model needs to predict.

    The file is replaced in one step, so a failure leaves any earlier one whole. It holds no
    training data, so a loaded model has no `summary`.

    Parameters
    ----------
    model : a fitted LogisticRegression, LogisticRegressionCV, ProbitRegression or PresenceMaxEnt
    path : str or Path

    Raises
    ------
    TypeError, ValueError
        If the model is of another kind, or holds something that is not plain data.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    >>> me.save(me.LogisticRegression().fit(X, y), "model.json")
    """
    form = next((form for form in _FORMATS if isinstance(model, form.kind)), None)
    if form is None:
        raise TypeError(
            "save takes a fitted logit or probit model, or a PresenceMaxEnt, not "
            f"{type(model).__name__}. Use pickle."
        )
    content = form.describe(model)
    text = json.dumps(
        {"format": form.name, "version": form.version, "sha256": _digest(content), "model": content}
    )
    if len(text) > MOST_BYTES:
        raise ValueError(f"The file would take {len(text):,} bytes; the limit is {MOST_BYTES:,}.")
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {str(path)!r}: its folder does not exist.")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("x", encoding="ascii") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> LogisticRegression | ProbitRegression | PresenceMaxEnt:
    """Read a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    model
        Of the class that was saved, ready to predict.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or is from a newer version.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    >>> me.save(me.LogisticRegression().fit(X, y), "model.json")
    >>> me.load("model.json").predict([[5]])
    array([1])
    """
    name = repr(str(path))
    if (size := Path(path).stat().st_size) > MOST_BYTES:
        raise ValueError(f"{name} takes {size:,} bytes, and a model takes at most {MOST_BYTES:,}.")
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is damaged, or is not a saved model: {error}.") from error
    declared = document.get("format") if isinstance(document, dict) else None
    form = next((form for form in _FORMATS if form.name == declared), None)
    if form is None:
        raise ValueError(f"{name} is not a model that maxent saved.")
    if isinstance(version := document.get("version"), int) and version > form.version:
        raise ValueError(
            f"{name} has format version {version}, and this maxent reads up to {form.version}. "
            "Upgrade to a newer maxent."
        )
    try:
        is_known = version in range(1, form.version + 1)
        if not is_known or document["sha256"] != _digest(document["model"]):
            raise ValueError("its version or its checksum does not match")
        return form.restore(document["model"])
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise ValueError(
            f"{name} is damaged ({error}). Restore it, or save the model again."
        ) from error


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, allow_nan=False).encode()).hexdigest()

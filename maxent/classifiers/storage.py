"""Save and load fitted linear classifiers, as JSON that holds data only."""

import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from maxent.classifiers.design import Terms
from maxent.classifiers.linear_model import LinearModel
from maxent.classifiers.logistic import LogisticRegression
from maxent.classifiers.probit import ProbitRegression
from maxent.data.layout import Factor, Layout
from maxent.data.levels import as_labels, plain

FORMAT, VERSION = "maxent-linear-classifier", 1
MOST_BYTES = 1 << 30
_LINKS = {"logit": LogisticRegression, "probit": ProbitRegression}


def save(model: LinearModel, path: str | os.PathLike[str]) -> None:
    """Write what a fitted logit or probit model needs to predict.

    The file is replaced in one step, so a failure leaves any earlier one whole. It holds no
    training data, so a loaded model has no `summary`.

    Raises
    ------
    TypeError, ValueError
        If the model is of another kind, or holds something that is not plain data.
    """
    if not isinstance(model, LinearModel):
        raise TypeError(
            f"save takes a fitted logit or probit model, not {type(model).__name__}. Use pickle."
        )
    model._require_fitted()
    content = _describe(model)
    text = json.dumps(
        {"format": FORMAT, "version": VERSION, "sha256": _digest(content), "model": content}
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


def load(path: str | os.PathLike[str]) -> LinearModel:
    """Read a model that `save` wrote. No code from the file is run.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or is from a newer version.
    """
    name = repr(str(path))
    if (size := Path(path).stat().st_size) > MOST_BYTES:
        raise ValueError(f"{name} takes {size:,} bytes, and a model takes at most {MOST_BYTES:,}.")
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is damaged, or is not a saved model: {error}.") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{name} is not a model that maxent saved.")
    if isinstance(version := document.get("version"), int) and version > VERSION:
        raise ValueError(
            f"{name} has format version {version}, and this maxent reads up to {VERSION}. Upgrade "
            "to a newer maxent."
        )
    try:
        if version != VERSION or document["sha256"] != _digest(document["model"]):
            raise ValueError("its version or its checksum does not match")
        return _restore(document["model"])
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise ValueError(
            f"{name} is damaged ({error}). Restore it, or save the model again."
        ) from error


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, allow_nan=False).encode()).hexdigest()


def _label(value: Any, what: str) -> Any:
    value = plain(value)
    if type(value) not in (str, int, float, bool):
        raise ValueError(
            f"Cannot save the {what} {value!r}: only text, numbers and booleans can be stored. "
            "Convert it to text, and fit again."
        )
    return value


def _as_dummies(encoder: Any) -> tuple[Layout, Any]:
    """The terms with dummies in the order of their levels, and where the model has each column."""
    if not isinstance(encoder, Layout):
        raise ValueError(
            "Cannot save a formula that holds Python code, since loading would have to run it. "
            "Compute those terms as columns first; plain columns, C() and interactions can "
            "be saved."
        )
    coded = [factor for term in encoder.terms for factor in term if factor.basis]
    if not coded:
        return encoder, slice(None)
    for factor in coded:
        if factor.basis and not factor.basis.is_dummies:
            raise ValueError(
                f"Cannot save the contrasts of {factor.label}: the file holds dummies only. Use "
                "C(x) or C(x, contr.treatment(reference)), or use pickle."
            )
    terms = [[factor._replace(basis=None) for factor in term] for term in encoder.terms]
    layout = Layout(encoder.levels, terms)
    position = {name: column for column, name in enumerate(encoder.names)}
    return layout, [position[name] for name in layout.names]


def _describe(model: LinearModel) -> dict[str, Any]:
    columns = terms = None
    kept: Any = slice(None)
    if model._encoder is not None:
        layout, kept = _as_dummies(model._encoder)
        columns = [
            {
                "name": _label(name, "column name"),
                "levels": levels and [_label(v, "level") for v in levels],
            }
            for name, levels in layout.levels.items()
        ]
        terms = [
            [
                {"column": plain(f.variable), "label": f.label, "reduced": bool(f.is_reduced)}
                for f in term
            ]
            for term in layout.terms
        ]
    l2 = np.asarray(model.l2_)
    return {
        "link": "probit" if isinstance(model, ProbitRegression) else "logit",
        "classes": [_label(label, "class") for label in model.classes_],
        "reference": plain(model.reference_),
        "intercept": model.intercept_.tolist() if model._terms.has_intercept else None,
        "coef": model.coef_[:, kept].tolist(),
        "columns": columns,
        "terms": terms,
        "offset": model._needs_offset
        if model._offset_column is None
        else plain(model._offset_column),
        "unseen": model.unseen,
        "l2": (l2[kept] if l2.ndim else l2).tolist(),
        "l1": float(getattr(model, "l1_", getattr(model, "l1", 0))),
        "firth": bool(getattr(model, "firth", False)),
    }


def _restore(content: dict[str, Any]) -> LinearModel:
    classes, coefficients = as_labels(content["classes"]), np.array(content["coef"], float)
    has_intercept, layout, width = content["intercept"] is not None, None, coefficients.shape[1]
    if content["columns"] is not None:
        levels = {c["name"]: c["levels"] and tuple(c["levels"]) for c in content["columns"]}
        terms = [
            [Factor(f["column"], f["label"], f["reduced"]) for f in term]
            for term in content["terms"]
        ]
        layout = Layout(levels, terms)
    rows = 1 if len(classes) == 2 else len(classes)
    if coefficients.shape != (rows, len(layout.names) if layout else width):
        raise ValueError("its coefficients do not match its classes and terms")
    if has_intercept:
        coefficients = np.column_stack([np.array(content["intercept"], float), coefficients])
    reference, offset = classes[content["classes"].index(content["reference"])], content["offset"]
    l2 = np.array(content["l2"], float)[()]
    model = _LINKS[content["link"]](
        l2 if l2.any() else "auto",
        content["l1"],
        content["firth"],
        has_intercept,
        plain(reference),
        unseen=content["unseen"],
    )
    model.classes_, model.l2_, model._evidence = classes, l2, None
    model._adopt(
        coefficients,
        Terms(width, layout.names if layout else None, has_intercept=has_intercept),
        layout,
        reference,
        offset is not False,
    )
    model._offset_column = None if isinstance(offset, bool) else offset
    return model

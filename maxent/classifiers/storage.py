"""A fitted linear classifier as plain data, which `save` writes and `load` reads."""

from typing import Any

import numpy as np

from maxent.classifiers.design import Terms
from maxent.classifiers.linear_model import LinearModel
from maxent.classifiers.logistic import LogisticRegression
from maxent.classifiers.penalties import Penalties
from maxent.classifiers.probit import ProbitRegression
from maxent.data.layout import Factor, Layout
from maxent.data.levels import as_labels, plain

_LINKS = {"logit": LogisticRegression, "probit": ProbitRegression}


def storable(value: Any, what: str) -> Any:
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


def describe(model: LinearModel) -> dict[str, Any]:
    model._require_fitted()
    columns = terms = None
    kept: Any = slice(None)
    if model._encoder is not None:
        layout, kept = _as_dummies(model._encoder)
        columns = [
            {
                "name": storable(name, "column name"),
                "levels": levels and [storable(v, "level") for v in levels],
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
    l1 = np.asarray(model.l1_)
    return {
        "link": "probit" if isinstance(model, ProbitRegression) else "logit",
        "classes": [storable(label, "class") for label in model.classes_],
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
        "l1": (l1[kept] if l1.ndim else l1).tolist(),
        "firth": bool(getattr(model, "firth", False)),
    }


def restore(content: dict[str, Any]) -> LinearModel:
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
    model.classes_, model._training = classes, None
    model._record(Penalties(np.asarray(l2), np.array(content["l1"], float)))
    model._adopt(
        coefficients,
        Terms(width, layout.names if layout else None, has_intercept=has_intercept),
        layout,
        reference,
        offset is not False,
    )
    model._offset_column = None if isinstance(offset, bool) else offset
    return model

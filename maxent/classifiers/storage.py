"""A fitted linear classifier as plain data, which `save` writes and `load` reads."""

from typing import Any

import numpy as np

from maxent.classifiers.design import Terms
from maxent.classifiers.linear_model import LinearModel
from maxent.classifiers.logistic import LogisticRegression
from maxent.classifiers.probit import ProbitRegression
from maxent.classifiers.selection import follows_columns
from maxent.data.gaps import Gaps
from maxent.data.labels import by_label
from maxent.data.layout import Factor, Layout, Levels
from maxent.data.levels import as_labels, plain
from maxent.linalg import Array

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
            "Cannot save a formula that holds Python code, which loading would have to run, or "
            "that codes a column in two ways: as both k and C(k), or with two references. Compute "
            "those terms as columns first; plain columns, C() and interactions can be saved."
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


def _listed(values: Array, kept: Any) -> Any:
    """One number, or one for each saved column. JSON has no infinity, so an open end is null."""
    values = values[kept] if values.ndim else values
    return np.where(np.isfinite(values), values.astype(object), np.array(None)).tolist()


def _described(gaps: Gaps) -> list[dict[str, Any]]:
    fills = gaps.medians | dict.fromkeys(gaps.levels)
    return [{"column": plain(name), "median": median} for name, median in fills.items()]


def _restored_gaps(content: dict[str, Any], levels: Levels) -> Gaps | None:
    fills = {gap["column"]: gap["median"] for gap in content.get("gaps") or ()}
    medians = {name: float(median) for name, median in fills.items() if median is not None}
    labelled = {name: levels[name] or () for name in fills if name not in medians}
    return Gaps(medians, labelled) if fills else None


def _restored_parameters(content: dict[str, Any], layout: Layout | None) -> dict[str, Any]:
    """Those that would fit the same penalty again. Version 1 has no centre and no bounds."""

    def by_term(values: Any) -> Any:
        """The next frame may have its columns in another order."""
        if layout is None or not isinstance(values, list):
            return values
        return dict(zip(layout.names, values, strict=True))

    weights = content.get("class_weight")
    if isinstance(weights, list):
        weights = dict(zip(content["classes"], weights, strict=True))
    centre = content.get("prior_mean")
    bounds = content.get("bounds")
    if bounds is not None:
        bounds = list(zip(*bounds, strict=True)) if isinstance(bounds[0], list) else tuple(bounds)
    return {
        "l2": by_term(content["l2"]) if np.any(content["l2"]) or centre is not None else "auto",
        "l1": by_term(content["l1"]),
        "prior_mean": by_term(centre),
        "bounds": by_term(bounds),
        "firth": content["firth"],
        "class_weight": weights,
        "missing": content.get("missing", "raise"),
        "unseen": content["unseen"],
    }


def _saved_class_weight(model: LinearModel) -> str | list[float] | None:
    given = model.class_weight
    if given is None or isinstance(given, str):
        return given
    classes = model.classes_.tolist()
    weights = by_label(given, classes, "class_weight", "the classes", default=1, spare=True)
    return [float(weight) for weight in weights]


def _implied_formula(layout: Layout, had_formula: bool) -> str | None:
    """The terms as text, unless they are all of a frame's columns, which a clone fits again."""
    terms = [":".join(factor.label for factor in term) for term in layout.terms]
    is_whole_frame = not had_formula and set(terms) == set(map(str, layout.levels))
    return None if is_whole_frame else " + ".join(terms)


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
    used = model._used_penalties
    gaps = None if model._encoder is None else model._encoder.gaps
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
        "sorted": model._is_sorted,
        "reordered": bool(getattr(model._encoder, "is_reordered", False)),
        "had_formula": model._formula is not None or model.formula is not None,
        "class_weight": _saved_class_weight(model),
        "unseen": model.unseen,
        "l2": _listed(used.l2, kept),
        "l1": _listed(used.l1, kept),
        "prior_mean": None if used.centre is None else _listed(used.centre, kept),
        "bounds": used.bounds and [_listed(ends, kept) for ends in used.bounds],
        "missing": model.missing,
        "gaps": gaps and _described(gaps),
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
        is_reordered = bool(content.get("reordered"))
        layout = Layout(levels, terms, _restored_gaps(content, levels), is_reordered)
    rows = 1 if len(classes) == 2 else len(classes)
    if coefficients.shape != (rows, len(layout.names) if layout else width):
        raise ValueError("its coefficients do not match its classes and terms")
    if has_intercept:
        coefficients = np.column_stack([np.array(content["intercept"], float), coefficients])
    reference, offset = classes[content["classes"].index(content["reference"])], content["offset"]
    model = _LINKS[content["link"]](
        fit_intercept=has_intercept,
        reference=plain(reference),
        **_restored_parameters(content, layout),
    )
    model.classes_, model._training = classes, None
    model._adopt(
        coefficients, Terms.of(width, layout, has_intercept), layout, reference, offset is not False
    )
    model._record(model._penalties(model._terms))
    if layout is not None:
        is_in_place = follows_columns(model._terms, list(layout.levels))
        model._follows_columns = is_in_place and not layout.is_reordered
    had_formula = bool(content.get("had_formula"))
    model._formula = None if layout is None else _implied_formula(layout, had_formula)
    model._offset_column = None if isinstance(offset, bool) else offset
    model._is_sorted = bool(content.get("sorted", True))
    return model

"""A fitted species model as plain data, which `save` writes and `load` reads."""

from typing import Any

import numpy as np

from maxent.classifiers.storage import storable
from maxent.linalg import Array, Ramps
from maxent.presence.cells import Variables
from maxent.presence.estimator import PresenceMaxEnt
from maxent.presence.features import ALONE, FeatureSet
from maxent.presence.surface import Surface


def describe(model: PresenceMaxEnt) -> dict[str, Any]:
    model._require_ready()
    variables = model._variables
    surface = model._surface
    features = surface.features
    ramps = features.ramps
    return {
        "features": model.features,
        "regularization": float(model.regularization),
        "clamp": bool(model.clamp),
        "unseen": model.unseen,
        "classes": model.features_,
        "named": variables.has_names,
        "columns": [
            {
                "name": storable(name, "column name"),
                "levels": levels and [storable(level, "level") for level in levels],
            }
            for name, levels in variables.levels.items()
        ],
        "ranges": surface.ranges.tolist(),
        "typical": surface.typical.tolist(),
        "monomials": features.monomials.tolist(),
        "bounds": surface.bounds.tolist(),
        "ramps": ramps.variable.tolist(),
        "knots": np.column_stack([ramps.low, ramps.high]).tolist(),
        "coef": surface.beta.tolist(),
        "log_total": surface.log_total,
        "entropy": surface.entropy,
    }


def _pairs(values: list[Any], count: int, kind: type = float) -> Array:
    return np.array(values, kind).reshape(count, 2)


def restore(content: dict[str, Any]) -> PresenceMaxEnt:
    levels = {c["name"]: c["levels"] and tuple(c["levels"]) for c in content["columns"]}
    variables = Variables(levels, bool(content["named"]))
    numeric = len(variables.numeric)
    monomials = _pairs(content["monomials"], len(content["monomials"]), np.intp)
    owners = np.array(content["ramps"], np.intp)
    ramps = Ramps(owners, *_pairs(content["knots"], len(owners)).T)
    used = {*monomials[:, 0], *(set(monomials[:, 1]) - {ALONE}), *owners}
    if not used <= set(range(numeric)):
        raise ValueError("its features do not match its columns")
    features = FeatureSet(monomials, ramps, [len(own) for own in variables.categorical.values()])
    surface = Surface(
        features,
        np.array(content["coef"], float).reshape(len(features)),
        _pairs(content["ranges"], numeric),
        _pairs(content["bounds"], len(monomials)),
        np.array(content["typical"], float).reshape(len(levels)),
        float(content["log_total"]),
        float(content["entropy"]),
    )
    model = PresenceMaxEnt(
        content["features"], content["regularization"], content["clamp"], unseen=content["unseen"]
    )
    model._require_options()
    model._adopt(variables, surface, content["classes"])
    return model

"""Small pairwise models, written out in full."""

from itertools import product

import numpy as np
from scipy.special import logsumexp


def all_rows(values, sites):
    return np.array(list(product(values, repeat=sites)))


def spin_features(spins):
    i, j = np.triu_indices(spins.shape[1], 1)
    return np.column_stack([spins, spins[:, i] * spins[:, j]]).astype(float)


def cell_features(codes, states):
    i, j = np.triu_indices(codes.shape[1], 1)
    singles = np.eye(states)[codes]
    pairs = np.eye(states**2)[codes[:, i] * states + codes[:, j]]
    return np.column_stack([singles.reshape(len(codes), -1), pairs.reshape(len(codes), -1)])


def flat(model):
    """The parameters, in the order of the features above."""
    fields = np.asarray(model.fields)
    return np.append(fields, model.couplings[np.triu_indices(len(fields), 1)])


def log_probabilities(features, beta):
    scores = features @ beta
    return scores - logsumexp(scores)


def drawn_rows(features, spread, count, seed):
    """The positions of draws from a random model."""
    rng = np.random.default_rng(seed)
    logs = log_probabilities(features, rng.normal(0, spread, features.shape[1]))
    return rng.choice(len(features), count, p=np.exp(logs))


def miss(moments, seen):
    """The root mean square error, in the standard errors of the means of `seen`."""
    variances = np.maximum(seen.var(axis=0), 1 / len(seen)) / len(seen)
    return np.mean((moments - seen.mean(axis=0)) ** 2 / variances) ** 0.5

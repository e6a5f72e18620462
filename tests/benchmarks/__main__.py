"""Race maxent against its peers: python -m tests.benchmarks [suite or part of a name ...]"""

import argparse
from statistics import geometric_mean

import numpy as np

from tests.benchmarks import (
    batches,
    cluster,
    continuous,
    costs,
    coverage,
    distributions,
    factors,
    graphs,
    growth,
    inference,
    lasso_paths,
    pairwise,
    paths,
    presence,
    refusals,
    sweep,
    tables,
    weighting,
)
from tests.benchmarks.classifiers import lasso, ridge, tagger
from tests.benchmarks.data import doctor_visits, flights, normal, sorted_by_label
from tests.benchmarks.race import RATIOS, race, record
from tests.problems import word_counts

GOALS = "objective", "residual", "default"


SUITES = {
    "core": {
        "1,000 × 10": lambda: ridge(*normal(1000, 10)),
        "500,000 × 100": lambda: ridge(*normal(500_000, 100)),
        "500,000 × 100, correlated": lambda: ridge(*normal(500_000, 100, correlation=0.9), "glum"),
        "nycflights13": lambda: ridge(*flights(), "glum"),
        "20,000 × 2,000": lambda: ridge(*normal(20_000, 2000, correlation=0.5)),
        "100,000 × 50, 10 classes": lambda: ridge(*normal(100_000, 50, 10, 0.5)),
        "30,000 × 400, 10 classes": lambda: ridge(*normal(30_000, 400, 10, 0.5)),
        "sparse 100,000 × 100,000": lambda: ridge(*word_counts(100_000, 100_000, words=60)),
        "sparse 20,000 × 20,000, 10 classes": lambda: ridge(*word_counts(20_000, 20_000, 10, 60)),
        "1,000,000 points, 30 moments": distributions.moments,
    },
    "other": {
        "RAND visits, 20,190 × 9": lambda: ridge(*doctor_visits(), "glum"),
        "300,000 × 60, sorted by label": lambda: ridge(
            *sorted_by_label(*normal(300_000, 60, 2, 0.7))
        ),
        "2,000,000 × 8": lambda: ridge(*normal(2_000_000, 8, correlation=0.3)),
        "5,000 × 40, 3 classes": lambda: ridge(*normal(5000, 40, 3, 0.7)),
        "20,000 × 2,000, independent": lambda: ridge(*normal(20_000, 2000)),
        "14,000 × 1,500, independent": lambda: ridge(*normal(14_000, 1500)),
        "14,000 × 1,500, low rank": lambda: ridge(*normal(14_000, 1500, rank=10)),
        "300 × 10,000, low rank": lambda: ridge(*normal(300, 10_000, rank=10)),
        "100,000 × 50, 10 classes, independent": lambda: ridge(*normal(100_000, 50, 10)),
    },
    "lasso": {
        "lasso 100,000 × 100": lambda: lasso(*normal(100_000, 100, correlation=0.5), 0.05),
        "lasso 5,000 × 2,000": lambda: lasso(*normal(5000, 2000, correlation=0.5), 0.25),
        "lasso sparse 20,000 × 20,000": lambda: lasso(
            *word_counts(20_000, 20_000, words=60), 0.002
        ),
    },
    "views": {"bounded views, 1,000,000 scenarios": distributions.bounded_views},
}

MEASURES = {
    "costs": costs.ALL,
    "tables": tables.ALL,
    "inference": inference.ALL,
    "own": [tagger],
    "continuous": [continuous.main],
    "weighting": [weighting.main],
    "graphs": [graphs.main],
    "pairwise": [pairwise.main],
    "coverage": [coverage.distribution_intervals],
    "presence": presence.ALL,
    "paths": [paths.main],
    "lasso_paths": [lasso_paths.lasso_paths],
    "factors": factors.ALL,
    "batches": batches.ALL,
    "refusals": refusals.ALL,
    "cluster": cluster.ALL,
    "sweep": sweep.ALL,
    "growth": [growth.growth],
}


def _line(outcome):
    times = "".join(f"{outcome.seconds.get(goal, np.nan) * 1e3:11.2f}" for goal in GOALS)
    accuracy = f"{outcome.default_gap:10.0e}{outcome.default_residual:10.0e}"
    return f"  {outcome.name:26}{times}{accuracy}{outcome.megabytes:8.0f}"


def _ratios(ours, peers):
    """Where no peer reaches a goal, the time to the one before it is a lower bound."""
    ratios = []
    for goals in (GOALS[0], "default"), (GOALS[1], GOALS[0], "default"), ("default",):
        times = ([p.seconds[goal] for p in peers if goal in p.seconds] for goal in goals)
        ratios.append(min(next(filter(None, times), [np.nan])) / ours.seconds[goals[0]])
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "only", nargs="*", help=f"{', '.join(SUITES | MEASURES)}, or part of a name"
    )
    parser.add_argument("--ours", action="store_true", help="leave out the peers")
    arguments = parser.parse_args()

    def is_wanted(suite, name):
        return not arguments.only or any(word == suite or word in name for word in arguments.only)

    print(f"{'ms to reach:':28}{''.join(f'{g:>11}' for g in GOALS)}   default's gap, residual, MB")
    for suite, contests in SUITES.items():
        table = []
        for name in (name for name in contests if is_wanted(suite, name)):
            print(name)
            outcomes = []
            for outcome in race(contests[name](), arguments.ours):
                print(_line(outcome), flush=True)
                outcomes.append(outcome)
            ours, *peers = outcomes
            if peers:
                table.append(_ratios(ours, peers))
                record(name, table[-1][0])
                print(
                    f"  {'fastest peer / maxent':26}" + "".join(f"{r:11.2f}" for r in table[-1]),
                    flush=True,
                )
        if len(table) > 1:
            means = "".join(f"{geometric_mean(column):11.2f}" for column in np.transpose(table))
            print(f"{suite + ', geometric mean':28}{means}\n")
    for suite, measures in MEASURES.items():
        for measure in measures:
            if is_wanted(suite, measure.__name__):
                measure()
    if RATIOS:
        print(f"{len(RATIOS)} workloads: geometric mean {geometric_mean(RATIOS.values()):.1f}×")
        print(*(f"  under 2×: {n}, {r:.2f}" for n, r in RATIOS.items() if r < 2), sep="\n")


if __name__ == "__main__":
    main()

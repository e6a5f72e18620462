"""An association that a third variable explains, in made-up counts."""

from itertools import product

import pandas as pd

import maxent as me

cells = product(["young", "old"], ["coffee", "tea"], ["ill", "well"])
table = pd.DataFrame(cells, columns=["age", "drink", "health"])
table["count"] = [41, 359, 9, 91, 42, 58, 158, 242]

for margins in [["drink"], ["health"]], [["age", "drink"], ["age", "health"]]:
    model = me.loglinear(table, margins, counts="count")
    print(f"{margins}: G² = {model.g2:.2f} on {model.df} df, p = {model.p_value:.2g}")

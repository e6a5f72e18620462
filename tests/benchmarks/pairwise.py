"""Large Ising and Potts models against adabmDCA.

Run `python -m tests.benchmarks pairwise`. The miss is the root mean square error of the moments, in
the samples' standard errors, on chains that the fit never saw, less the noise of those chains.
adabmDCA gets a multiple of maxent's CPU time, on one thread, and its miss is then measured.
"""

import time
import warnings
from importlib.util import find_spec

import numpy as np
from scipy.special import expit

import maxent as me

PEER_MULTIPLE = 12
PEER_RATES = 0.1, 0.5


def _gibbs(fields, couplings, rows, sweeps, rng):
    spins = (rng.random((len(fields), rows)) < expit(fields)[:, None]).astype(np.float32)
    for _ in range(sweeps):
        for site, row in enumerate(couplings.astype(np.float32)):
            linked = np.flatnonzero(row)
            odds = fields[site] + row[linked] @ spins[linked]
            spins[site] = rng.random(rows, np.float32) < expit(odds)
    return spins.T.astype(np.int8)


def _symmetric(matrix):
    return np.triu(matrix, 1) + np.triu(matrix, 1).T


def neurons(size, rows=50_000):
    """Cells that fire in a few bins of a hundred, each linked to about ten others."""
    rng = np.random.default_rng(0)
    is_linked = rng.random((size, size)) < 10 / size
    couplings = _symmetric(is_linked * rng.normal(0.2, 0.6, (size, size)))
    return _gibbs(rng.normal(-3.3, 0.5, size), couplings, rows, 10, rng)


def spin_glass(size, rows=50_000):
    rng = np.random.default_rng(0)
    couplings = _symmetric(rng.normal(0, 4 * 0.7 / size**0.5, (size, size)))
    return _gibbs(rng.normal(0, 0.3, size) - couplings.sum(axis=1) / 2, couplings, rows, 15, rng)


def ferromagnet(size, rows=50_000):
    """Just past its critical point."""
    rng = np.random.default_rng(0)
    couplings = _symmetric(np.full((size, size), 4 * 1.1 / size))
    return _gibbs(-couplings.sum(axis=1) / 2, couplings, rows, 30, rng)


def family(sites=50, states=21, rows=5000):
    """Sequences with uneven conservation, and about one contact for each site."""
    rng = np.random.default_rng(0)
    fields = rng.normal(size=(sites, states))
    contacts = {site: [] for site in range(sites)}
    for _ in range(sites):
        i, j = rng.choice(sites, 2, replace=False)
        table = rng.normal(0, 0.6, (states, states))
        contacts[i].append((j, table))
        contacts[j].append((i, table.T))
    codes = rng.integers(states, size=(sites, rows))
    for _ in range(15):
        for site in range(sites):
            local = fields[site] + sum(table.T[codes[other]] for other, table in contacts[site])
            codes[site] = (local + rng.gumbel(size=(rows, states))).argmax(axis=1)
    return codes.T


def moments(codes, states):
    """Of the spins and their products, or of all the indicators and those of different sites."""
    is_spin = states == 2
    span = 1 if is_spin else states
    values = codes if is_spin else np.eye(states, dtype=bool)[codes].reshape(len(codes), -1)
    values = values.astype(np.float32)
    site = np.arange(values.shape[1]) // span
    pairs = (values.T @ values)[site[:, None] < site]
    return np.concatenate([values.sum(axis=0), pairs], dtype=float) / len(codes)


def miss(codes, first, second):
    """From two independent sets of draws, whose product leaves their own noise out."""
    states = codes.max() + 1
    target = moments(codes, states)
    variances = np.maximum(target * (1 - target), 1 / len(codes)) / len(codes)
    products = (moments(first, states) - target) * (moments(second, states) - target)
    return max(np.mean(products / variances), 0) ** 0.5


def adabmdca(codes, rate, seconds, draws=10_000):
    """Its miss after this much CPU time of persistent contrastive divergence, with 2,000 chains."""
    import torch
    from adabmDCA import get_freq_single_point, get_freq_two_points, init_chains, init_parameters
    from adabmDCA.cuda_kernels.sampling import prepare_sampler
    from adabmDCA.training import train_graph

    torch.set_num_threads(1)
    torch.manual_seed(0)
    rows, sites = codes.shape
    states = int(codes.max()) + 1
    device = torch.device("cpu")
    data = torch.eye(states)[torch.tensor(codes, dtype=torch.long)]
    singles = get_freq_single_point(data, pseudo_count=1 / rows)
    pairs = get_freq_two_points(data, pseudo_count=1 / rows)
    mask = (~torch.eye(sites, dtype=bool))[:, None, :, None].expand(pairs.shape)
    params = init_parameters(singles)
    chains = init_chains(2000, sites, states, device, fi=singles)
    sampler = prepare_sampler("gibbs", device)
    sampler(chains=chains, params=params, nsweeps=1)  # compiles
    options = {"nsweeps": 2, "lr": rate, "max_epochs": 10, "target_pearson": 1}
    deadline = time.process_time() + seconds
    while time.process_time() < deadline:
        chains, params, _ = train_graph(sampler, chains, mask, singles, pairs, params, **options)
    starts = (data[torch.randint(rows, (min(draws, rows),))] for _ in range(2))
    fresh = (sampler(chains=start, params=params, nsweeps=20) for start in starts)
    return miss(codes, *(own.argmax(dim=2).numpy() for own in fresh))


WORKLOADS = {
    "100 neurons": (me.ising, lambda: neurons(100)),
    "spin glass of 100": (me.ising, lambda: spin_glass(100)),
    "ferromagnet of 100": (me.ising, lambda: ferromagnet(100)),
    "Potts, 50 sites of 21 states": (me.potts, family),
    "1,000 neurons": (me.ising, lambda: neurons(1000)),
}


def main():
    warnings.simplefilter("ignore", me.SeparationWarning)
    for name, (model, make) in WORKLOADS.items():
        codes = make()
        wall = time.perf_counter()
        cpu = time.process_time()
        fitted = model(codes, rng=0)
        cpu = time.process_time() - cpu
        times = f"{time.perf_counter() - wall:.2f} s, {cpu:.2f} s of CPU"
        draws = (fitted.sample(len(codes), rng=seed).to_numpy() for seed in (1, 2))
        print(f"{name}: maxent {times}, miss {miss(codes, *draws):.2f}", flush=True)
        if find_spec("adabmDCA") and codes.shape[1] <= 100:
            best = min(adabmdca(codes, rate, PEER_MULTIPLE * cpu) for rate in PEER_RATES)
            print(f"    adabmDCA, in {PEER_MULTIPLE} times as long: miss {best:.2f}", flush=True)

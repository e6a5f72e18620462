import os

from hypothesis import HealthCheck, settings

# MAXENT_EXAMPLES=2000 turns the property tests into a long search.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("MAXENT_EXAMPLES", 25)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

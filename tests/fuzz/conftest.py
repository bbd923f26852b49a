"""The two profiles, and the table of how many programs ran."""

import pytest
from fuzz.harness import programs_run
from hypothesis import HealthCheck, Phase, settings
from hypothesis.internal.conjecture import providers

settings.register_profile(
    "seeded",
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate, Phase.shrink],
    report_multiple_bugs=False,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.filter_too_much],
)
settings.register_profile(
    "long", settings.get_profile("seeded"), max_examples=1800, derandomize=False
)
settings.load_profile("seeded")  # --hypothesis-profile is read after this


@pytest.fixture(autouse=True, scope="module")
def without_constants_from_the_source():
    """Hypothesis draws numbers that it finds in imported code, so any edit would reseed it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(providers, "_get_local_constants", providers.Constants)
        providers.CONSTANTS_CACHE.cache.clear()
        yield


def pytest_terminal_summary(terminalreporter):
    if programs_run:
        terminalreporter.section("distinct random programs that passed")
        for (family, engine), programs in programs_run.items():
            terminalreporter.line(f"{family:14}{engine:16}{len(programs):7,}")
        total = len(set().union(*programs_run.values()))
        terminalreporter.line(f"{'all':30}{total:7,}")

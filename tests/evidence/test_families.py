"""The study of family="auto", on too few runs to judge by standard errors."""

from studies import families


def test_the_default_picks_the_true_family_or_one_as_good():
    results = families.simulate(runs=1)
    assert results["as well"].mean() > 0.9
    assert len(families.section(results).claims) == 1

"""The interval for squared error on real responses that have a few vast values."""

from studies import page, real_tables
from studies.monte_carlo import Estimate

FORMULAS = {
    "wooldridge/k401ksubs": "nettfa ~ inc + age + e401k + fsize",
    "wooldridge/charity": "gift ~ mailsyear + giftlast + propresp",
    "wooldridge/crime1": "tottime ~ pcnv + qemp86 + black",
    "wooldridge/k401k": "totemp ~ prate + mrate + age",
    "AER/CPS1988": "wage ~ education + experience + ethnicity",
    "AER/NMES1988": "ovisits ~ chronic + age + school",
    "AER/CreditCard": "expenditure ~ income + age + owner",
    "AER/HMDA": "pirat ~ lvrat + unemp + hirat",
    "Ecdat/MedExp": "med ~ age + lc + ndisease",
    "openintro/email": "num_char ~ spam + format + cc",
    "openintro/acs12": "income ~ age + hrs_work + gender",
    "openintro/loans_full_schema": "annual_income ~ loan_amount + interest_rate + term",
}
TABLES = [real_tables.Table(k, k.split("/"), v, "gaussian") for k, v in FORMULAS.items()]


def simulate(runs=12, tables=TABLES, sizes=real_tables.SIZES):
    return real_tables.simulate(runs, tables, sizes)


def section(results):
    runs, cells = real_tables.certainty(results)
    by_table = runs.groupby("group")["covered"].mean().sort_values()
    worst = ", ".join(f"{share:.0%} on `{name}`" for name, share in by_table[:2].items())
    text = f"""
        Squared error is hardest to foresee where a few vast values make up most of it, as in
        wealth, wages and medical costs. On {len(runs):,} samples of {len(by_table)} such tables,
        drawn as above and fitted by least squares, the interval holds the test loss
        {Estimate.of(100 * runs["covered"]):.1f}% of the time, and in the median it is
        {cells["width"].median():.1f} times as wide as it needs to be. It covers least where the
        sample gives no hint of the largest losses: {worst}. Most of these tables were in view when
        its allowance for a tail was set.
    """
    return page.Section("Heavy tails", [page.prose(text)], [], {})

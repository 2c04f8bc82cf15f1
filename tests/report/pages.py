"""Comparisons that the report's tests share, and readers of what a report shows."""

import re
from functools import cache
from html.parser import HTMLParser

import numpy as np
import pandas as pd
from markdown_it import MarkdownIt
from support import dataset

import selreport as sr

HOSTILE = [
    "<img src=x onerror=f()>",
    "</script><!--",
    "a|b \\| c",
    "$x^$ & $y_$",
    "_u *a*b* ~~c~~",
    "{{ 7*7 }} {}",
    "[a](b) 年齢",
]


def made_up(n=120, seed=0):
    rng = np.random.RandomState(seed)
    data = pd.DataFrame(rng.normal(size=(n, 2)), columns=["x", "z"])
    return data.assign(
        g=rng.choice(list("abc"), n),
        e=(e := rng.uniform(0.5, 2, n)),
        w=rng.randint(1, 4, n),
        y=np.exp(0.5 * data["x"] + 0.4 * rng.normal(size=n)),
        k=rng.poisson(e * np.exp(0.5 * data["x"])),
        b=np.where(data["x"] + rng.normal(size=n) > 0, "yes", "no"),
    )


@cache
def counts():
    formulas = ["Days ~ Eth", "Days ~ Eth + Age + Lrn", "Days ~ Eth*Age + Sex*Age + Lrn"]
    quine = dataset("MASS", "quine")
    return sr.compare(formulas, quine, family=["poisson", "negbin"], bootstrap=20)


@cache
def logistic():
    return sr.compare(sr.nested("b ~ x + z + g"), made_up(), family="binomial", bootstrap=20)


@cache
def lasso():
    return sr.compare(sr.lasso("Salary ~ ."), dataset("ISLR", "Hitters"), bootstrap=0)


@cache
def subsets():
    formula = "medv ~ crim + zn + indus + chas + nox + rm + age + ptratio + lstat"
    return sr.compare(sr.subsets(formula), dataset("MASS", "Boston"), bootstrap=0)


@cache
def hostile():
    """Hostile text as the candidates' names and as the levels of a factor."""
    data = made_up(140).assign(g=np.resize(HOSTILE, 140))
    data["y"] += 3 * (np.arange(140) % 7)
    data["long" * 40] = data["x"]
    formulas = [f"y ~ g + {'long' * 40}", *(f"y ~ g + I(z^{d})" for d in range(1, 7))]
    return sr.compare(dict(zip(HOSTILE, formulas, strict=True)), data, bootstrap=0)


class Page(HTMLParser):
    """The tags, visible text and tables of some HTML, apart from its figures."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.tables, self._texts, self._open = [], [], [], set()
        self.feed(html)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._open.add(tag)
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self.tables[-1][-1].append("")

    def handle_endtag(self, tag):
        self._open.discard(tag)

    def handle_data(self, data):
        if not self._open & {"script", "style", "svg"}:
            self._texts.append(data)
            if self._open & {"td", "th"}:
                self.tables[-1][-1][-1] += data

    def table_with(self, heading):
        table = next(table for table in self.tables if heading in table[0])
        return pd.DataFrame(table[1:], columns=table[0])


def commonmark(text):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


def report(comparison, **options):
    """Return a report without its figures, which is much quicker to make."""
    return commonmark(comparison.to_markdown(**options))


def is_rounding(text, value):
    """Say whether `text` is `value` to the digits shown."""
    digits = text.replace(",", "")
    whole, _, decimals = digits.partition(".")
    unit = 10.0 ** -len(decimals) if decimals else 10 ** (len(whole) - len(whole.rstrip("0")))
    return abs(float(digits) - value) <= 0.5001 * (unit if float(digits) else min(unit, 1))


def quoted(pattern, text):
    """Return the numbers that stand in `text` where `pattern` has a #."""
    return re.search(re.escape(pattern).replace(r"\#", r"(-?[\d,]*\d(?:\.\d+)?)"), text).groups()

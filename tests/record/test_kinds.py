import json
from dataclasses import fields

import numpy as np
import pytest

import selreport as sr
from selreport.record import call_text
from selreport.record.call import KINDS

FORMULA = "y ~ x + z + g"
EXAMPLES = {
    "formula": sr.Candidate(FORMULA, ["poisson", "negbin(alpha=0.25)"], exposure="years"),
    "nested": sr.nested(FORMULA, family="auto"),
    "subsets": sr.subsets(FORMULA, keep="z", max_terms=2),
    "ridge": sr.ridge(FORMULA, [0.1, 1 / 3], keep="g"),
    "lasso": sr.lasso(FORMULA, keep="z"),
    "elastic_net": sr.elastic_net(FORMULA, 0.1, l1_ratio=0.3, keep="x", family="poisson"),
    "group_lasso": sr.group_lasso(FORMULA, keep="x", family="poisson"),
    "stepwise": sr.stepwise(FORMULA, "forward", "bic", keep="z"),
    "best_subset": sr.best_subset(FORMULA, [1, 2], keep="z"),
    "screen": sr.screen(FORMULA, 2, keep="z"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_recorded_whole_and_survives_last_bit_noise(claims, save, kind):
    comparison = sr.compare(EXAMPLES[kind], claims, cv=3, bootstrap=5)
    (entry,) = json.loads(comparison.to_json())["call"]["candidates"]
    assert entry["kind"] == kind
    options = {field.name for field in fields(EXAMPLES[kind])} - {
        f.name for f in fields(sr.Candidate)
    }
    assert options - {"l1_ratio"} <= set(entry)

    noisy = claims.assign(x=np.nextafter(claims["x"], 0), z=np.nextafter(claims["z"], 1))
    assert sr.reproduce(save(comparison), noisy).differences == ()
    again = eval(call_text(comparison.results), {"sr": sr, "data": claims})
    assert again.to_json() == comparison.to_json()


def test_a_name_on_a_path_may_round_otherwise_but_not_change(claims, save):
    text = sr.compare(sr.lasso(FORMULA, [0.123, 0.05]), claims, cv=3, bootstrap=0).to_json()
    record = json.loads(text)
    name = json.dumps(record["table"]["rows"][0][0])
    assert "0.123" in name
    assert sr.reproduce(save(text.replace(name, name.replace("0.123", "0.124"))), claims).ok
    assert not sr.reproduce(save(text.replace(name, name.replace("0.123", "0.2"))), claims).ok


def test_a_constructor_checks_the_recorded_options(claims, save):
    record = json.loads(sr.compare(EXAMPLES["ridge"], claims, cv=3, bootstrap=0).to_json())
    record["call"]["candidates"][0]["alphas"] = [-1]
    with pytest.raises(sr.RecordError, match="alpha"):
        sr.reproduce(save(record), claims)

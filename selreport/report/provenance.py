"""The account of the record, from which a comparison can be run again."""

import hashlib
import json
from collections.abc import Iterator

from selreport.record import build_record, call_text
from selreport.report.document import Block, Fact, Facts, Listing, Paragraph, code, fill
from selreport.report.validated import Validated


def record_account(validated: Validated) -> Iterator[Block]:
    """Give the call, the seed, the fingerprints and the versions."""
    results, test = validated.results, validated.test
    record = build_record(results) | validated.recorded
    yield Paragraph(
        fill(
            "The HTML report holds a full record, with every candidate's row and none of the data; "
            "so does the file from {}{}. Given either and the data, {} runs this call again and "
            "lists any differences.",
            code("to_json"),
            ", but for the test set" * bool(test),
            code(f"sr.reproduce(path, data{', test=test' * bool(test)})"),
        )
    )
    yield Listing(call_text(results))
    # One digest stands for the record's fingerprints of each column and per-row argument.
    data = hashlib.sha256(json.dumps(record["data"], sort_keys=True).encode()).hexdigest()
    facts = [Fact("Seed", str(results.seed)), Fact("Data, SHA-256", code(data))]
    if test is not None:
        columns = json.dumps(record["test"]["columns"], sort_keys=True).encode()
        facts.append(Fact("Test set, SHA-256", code(hashlib.sha256(columns).hexdigest())))
    for key in ("folds", "resamples"):
        if record[key] is not None:
            facts.append(Fact(f"{key.capitalize()}, SHA-256", code(record[key]["sha256"])))
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    yield Facts([*facts, Fact("Versions", versions)])

import pytest

from dcgc_jax.errors import InputError
from dcgc_jax.runs.fields import Field, optional

CHECKS = {"name": Field.text, "seed": Field.whole, "score": optional(Field.number)}
GOOD = {"name": "ts", "seed": 0}


def check(content):
    Field(content, "file")["runs"].check_records(CHECKS, required=True)


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        (None, "runs: expected a non-empty list"),
        ({}, "runs: expected a list"),
        ([GOOD, 3], "runs[1]: expected an object"),
        ([GOOD, {"seed": 0}], "runs[1].name: expected text, got None"),
        ([GOOD | {"seed": 0.5}], "runs[0].seed: expected a whole number"),
        ([GOOD | {"seed": True}], "runs[0].seed: expected a number"),
        ([GOOD | {"score": float("nan")}], "runs[0].score: expected a number"),
        ([GOOD | {"score": 10**400}], "runs[0].score: expected a number"),
    ],
)
def test_a_fault_is_named_by_its_place(runs, message):
    check({"runs": [GOOD, GOOD | {"score": 0.5}]})
    with pytest.raises(InputError) as error:
        check({"runs": runs})
    assert str(error.value).startswith(f"file: {message}")

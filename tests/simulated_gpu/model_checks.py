"""The budgets of `make cuda-model`."""

from dataclasses import replace

from tools.cuda_model import budgets
from tools.cuda_model.h100 import Launch, MachineCode
from tools.cuda_model.rows import Row, model_cases


def test_a_count_that_grows_by_more_than_a_tenth_is_over_budget():
    case = model_cases()[0]
    launch = Launch("a kernel", 256, *[1000] * 12, MachineCode(registers=32, instructions=1))
    allowed = {Row(case, [], []).name: budgets.spent(Row(case, [launch], []))}

    def complaints(*launches):
        return " ".join(budgets.overspent([Row(case, launches, [])], allowed))

    for count in budgets.BUDGETED:
        assert not complaints(replace(launch, **{count: 1099}))
        assert f"{count} grew from 1000 to 1101" in complaints(replace(launch, **{count: 1101}))
    assert "latency grew" in complaints(replace(launch, code=MachineCode(64, 1)))
    assert "launches grew from 1 to 2" in complaints(launch, Launch("", *[0] * 13))
    assert "has no budget" in next(budgets.overspent([Row(case, [launch], [])], {}))

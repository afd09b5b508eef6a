"""The leave-one-out report. Nothing here depends on a time."""

from benchmarks.cases import Case
from benchmarks.leave_one_out import Trial, table, try_case


def test_what_a_case_uses_is_left_out_unless_nothing_can_replace_it():
    def left_out(case):
        return set(try_case("given", case, rounds=1).slowdowns)

    window = {"kernel_size": [2, 2], "stride": [2, 2]}
    pixels = Case("", "max_pool", [1, 64, 8, 8], layout="channels_last", **window)
    assert left_out(pixels) == {"direct"}
    assert left_out(Case("", "depth_to_space", [1, 49, 2, 2], block_size=7, mode="DCR")) == set()


def test_a_mean_is_over_all_the_familys_cases_in_the_suite():
    trials = [
        Trial("one", "pooling", {"rows": 4.0}, {"rows"}),
        Trial("one", "pooling", {}, set()),
        Trial("one", "gather", {}, set()),
        Trial("two", "pooling", {}, set()),
    ]
    cells = [cell.strip() for cell in table(trials).splitlines()[-1].split("|")[1:-1]]
    assert cells == ["pooling: rows", "2.00", "", "4.0", "1"]

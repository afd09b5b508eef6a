from tests.support.processes import run_python
from tests.support.programs import run_test_program


def test_mistakes_in_an_operators_definition_are_refused():
    assert {"an argument without a gradient", "code that has drifted from its schema"} <= set(
        run_test_program("records")
    )


def test_an_operator_with_two_differentiable_arguments():
    assert run_python("-m", "tests.operators.bilinear_checks") == "8 passed\n"

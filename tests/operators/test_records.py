from tests.support.programs import run_test_program


def test_mistakes_in_an_operators_definition_are_refused():
    assert {"an argument without a gradient", "code that has drifted from its schema"} <= set(
        run_test_program("records")
    )

import pytest

from governance.errors import Problems, Refusal, TransientRefusal, collecting, refuse_if


@pytest.mark.parametrize("kind", [Refusal, TransientRefusal])
def test_a_refusal_stays_as_transient_as_it_was_when_it_is_collected_and_reworded(kind):
    of_target = Problems(["A rule is missing."])
    with collecting(of_target, "Target copy"):
        raise kind("The connection was lost.")
    problems = Problems(["A rule is missing."])
    problems += of_target

    with pytest.raises(Refusal) as refused:
        refuse_if(problems)

    assert type(refused.value) is kind
    assert refused.value.problems == ["A rule is missing.", "Target copy: The connection was lost."]

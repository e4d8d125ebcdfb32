import pytest

from kithface.audit.trace import trace_dataset, trace_model
from kithface.errors import ConflictError, KithfaceError, NotFoundError
from kithface.registry.registry import ModelRegistry


def find_trained_versions(workspace, dataset_name, identity=None):
    """Returns, by version number, whether that version was trained on the data directly."""
    trace = trace_dataset(workspace, dataset_name, identity)
    return {model.version: model.directly for model in trace.versions}


def test_dataset_trace_includes_descendant_versions(workspace):
    assert find_trained_versions(workspace, "DAY") == {1: True, 2: False, 3: False, 4: False}
    assert find_trained_versions(workspace, "<night>") == {2: True, 4: False}


def test_no_version_is_trained_on_a_test_identity(workspace):
    domain = ModelRegistry(workspace).load_model(2).domains[-1]
    trained_name = domain.exemplars.read_identities()[0].upper()
    assert find_trained_versions(workspace, "<night>", trained_name) == {2: True, 4: False}
    assert find_trained_versions(workspace, "<night>", domain.test.read_identities()[0]) == {}
    with pytest.raises(NotFoundError, match="Ada"):
        find_trained_versions(workspace, "<night>", "Ada")


def test_model_trace_lists_serving_periods_ancestors_and_exemplars(workspace):
    first, second, last = (trace_model(workspace, version) for version in "124")
    assert first.served[0]["until"] == second.served[0]["from"]
    assert (second.served[0]["until"], last.served) == (None, [])
    assert second.promotions[0].by == "a test"
    assert [ancestor.version for ancestor in last.ancestors] == [2, 1]
    image_counts = [(info.domain, info.images) for info in last.exemplars]
    assert image_counts == [("day", 90), ("<night>", 30), ("far", 30)]


def test_promotion_requires_a_reason_if_the_parent_is_not_the_champion(workspace):
    registry = ModelRegistry(workspace)
    error_type = ConflictError if registry.get_version(3).passed else KithfaceError
    with pytest.raises(error_type, match="give a reason"):
        registry.validate_promotion_reason(3, " ")

import pytest

from kithface.common.names import normalize_name, validate_name
from kithface.errors import KithfaceError


@pytest.mark.parametrize("name", ["Zoë", "李明", "علی\u200cمحمد", "../a/b", "<b>A & B</b>", "007"])
def test_valid_names_are_only_stripped(name):
    assert validate_name(f" {name}\n") == name


def test_accents_are_composed():
    assert validate_name("Zoe\u0308") == "Zo\u00eb"


@pytest.mark.parametrize("name", ["", " \u200b", "a\nb", "a\0", "a\u202eb", "\udcff", "a" * 201])
def test_invalid_names_are_rejected(name):
    with pytest.raises(KithfaceError):
        validate_name(name)


def test_keys_ignore_case_spacing_and_composition_but_not_accents():
    assert normalize_name("ZOE\u0308\u00a0 STRAUSS\u200b") == normalize_name("Zoë Strauß")
    assert normalize_name("Zoë") != normalize_name("Zoe")

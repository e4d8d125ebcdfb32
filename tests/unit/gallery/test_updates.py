import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kithface.errors import KithfaceError
from kithface.gallery import Context, Ensemble, Packed, enroll, heal, learn, undo
from tests.support.gallery.generated_embeddings import EmbeddingGenerator


def build_ensemble(sequences, context):
    ensemble = enroll(None, sequences[0], context)
    for step, sequence in enumerate(sequences[1:]):
        ensemble = learn(ensemble, sequence, f"d{step}", context)
    return ensemble


def test_eviction_keeps_enrollment_and_most_distinct_member(generator):
    sequences = generator.sample(1, 30, 2)[0]
    sequences[1] += generator.sample(1)
    ensemble = build_ensemble(sequences, Context())
    assert len(ensemble.members) == 10
    assert {"d0", "d28"} <= set(ensemble.decisions)
    np.testing.assert_allclose(ensemble.labelled.frames, sequences[0], atol=1e-6)


def test_retries_and_unknown_ids_return_same_ensemble(generator):
    sequences = generator.sample(1, 3, 2)[0]
    ensemble = build_ensemble(sequences[:2], Context())
    assert learn(ensemble, sequences[2], "d0", Context()) is ensemble
    assert undo(ensemble, "d") is ensemble
    assert heal(ensemble, frozenset()) is ensemble


def test_frames_of_another_identity_are_not_learned(generator):
    genuine, impostor = generator.sample(2, 8)
    tracklet = np.concatenate([genuine[5:], impostor[:3]])
    (member,) = build_ensemble([genuine[:5], tracklet], Context()).learned
    np.testing.assert_allclose(member.frames, genuine[5:], atol=1e-6)


def test_repeated_enrollment_adds_labeled_frames_up_to_limit(generator):
    frames = generator.sample(1, 1000)[0]
    ensemble = enroll(build_ensemble([frames[:2], frames[2:4]], Context()), frames[4:7], Context())
    assert (len(ensemble.labelled.frames), ensemble.decisions) == (5, ("d0",))
    assert len(enroll(ensemble, frames, Context()).labelled.frames) == 256


def test_ensemble_copies_input_and_is_read_only(generator):
    frames = generator.sample(3)
    ensemble = enroll(None, frames, Context())
    frames[:] = 0
    assert ensemble.labelled.frames.all()
    with pytest.raises(ValueError, match="read-only"):
        ensemble.labelled.frames[0] = 0


@pytest.mark.parametrize("use_paper_rule", [False, True])
def test_serialization_round_trip(generator, use_paper_rule):
    context = (
        Context("paper", 3, generator.sample(9), tuple("aabbbccéé"))
        if use_paper_rule
        else Context()
    )
    sequences = generator.sample(1, 3, 4)[0]
    ensemble = build_ensemble(sequences, context)
    assert (
        build_ensemble(sequences, Context.from_bytes(context.to_bytes())).to_bytes()
        == ensemble.to_bytes()
    )
    restored = Ensemble.from_bytes(ensemble.to_bytes())
    assert restored.decisions == ("d0", "d1")
    packed = Packed.from_bytes(restored.packed().to_bytes())
    assert packed.to_bytes() == ensemble.packed().to_bytes()
    assert packed.lenders == set(context.lenders)
    assert (ensemble.labelled.frames.tobytes() in packed.to_bytes()) == use_paper_rule


SERIALIZED_ENSEMBLE = build_ensemble(
    EmbeddingGenerator(4, 4).sample(1, 2, 1)[0], Context()
).to_bytes()


@given(st.integers(0, len(SERIALIZED_ENSEMBLE) - 1), st.integers(1, 255))
def test_corrupt_bytes_raise(offset, xor_mask):
    corrupt = bytearray(SERIALIZED_ENSEMBLE)
    corrupt[offset] ^= xor_mask
    for data in (bytes(corrupt), SERIALIZED_ENSEMBLE[:offset]):
        with pytest.raises(KithfaceError):
            Ensemble.from_bytes(data)


def test_error_names_unexpected_type_or_format():
    with pytest.raises(KithfaceError, match="not gallery data of type"):
        Packed.from_bytes(SERIALIZED_ENSEMBLE)
    with pytest.raises(KithfaceError, match="format 2"):
        Ensemble.from_bytes(SERIALIZED_ENSEMBLE[:4] + b"\x02" + SERIALIZED_ENSEMBLE[5:])

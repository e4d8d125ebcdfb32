import subprocess
import sys

import numpy as np
import pytest

from kithface import Gallery
from kithface.errors import KithfaceError, NotFoundError
from tests.support.gallery.generated_embeddings import EmbeddingGenerator
from tests.support.gallery.simulated_camera import enroll_all


def serialize_ensembles(gallery):
    return {name: ensemble.to_bytes() for name, ensemble in gallery.ensembles.items()}


def test_only_paper_rule_imports_scikit_learn_and_scipy():
    program = """
import sys, kithface.errors
assert "numpy" not in sys.modules
import numpy as np
import kithface.gallery
from kithface import Gallery

rng = np.random.default_rng(0)
gallery = Gallery(rng.normal(size=(30, 2, 128)))
sequences = rng.normal(size=(6, 1, 128)) + 0.5 * rng.normal(size=(6, 2, 128))
for label, frames in enumerate(sequences):
    gallery.enroll(str(label), frames[0])
assert gallery.observe(sequences[0, 1]).update
gallery.heal()
gallery.compute_operating_point()
gallery.forget("0")
assert not {"sklearn", "scipy", "torch", "ray"} & set(sys.modules)

Gallery(rule="paper")
assert {"sklearn", "scipy"} <= set(sys.modules)
assert not {"torch", "ray"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("dimensions", [16, 128, 512])
@pytest.mark.parametrize("background_size", [0, 5, 300])
def test_single_frame_enrollment_is_identified(dimensions, background_size):
    generator = EmbeddingGenerator(dimensions, rank=dimensions, noise=0.15)
    gallery = Gallery(generator.sample(background_size, 2))
    ada, impostor = generator.sample(2, 2)
    assert gallery.identify(ada).name is None
    gallery.enroll("ada", ada[0])
    decision = gallery.identify(30 * ada[1])
    assert (decision.name, decision.calibrated) == ("ada", background_size == 300)
    assert decision.score > decision.threshold
    assert gallery.identify(impostor).name is None


def test_only_observing_new_genuine_sequence_applies_update(generator):
    identities = generator.sample(4, 2, 5)
    gallery = enroll_all(Gallery(), identities[:3, 0])
    before = serialize_ensembles(gallery)
    assert gallery.identify(identities[0, 1]).learnable
    assert gallery.observe(identities[3, 1]).update is None
    assert serialize_ensembles(gallery) == before
    update = gallery.observe(identities[0, 1]).update
    assert gallery.observe(identities[0, 1]).update is None
    assert gallery.ensembles["0"].decisions == (update,)


def test_query_matching_two_identities_updates_neither(generator):
    sequences = generator.sample(1, 3, 5)[0]
    decision = enroll_all(Gallery(), sequences[:2]).observe(sequences[2])
    assert decision.name is not None
    assert decision.update is None


def test_undo_reverts_only_one_update(generator):
    enrollment, *sequences = generator.sample(1, 4, 3)[0]
    gallery, expected_gallery = (
        enroll_all(Gallery(), [enrollment]),
        enroll_all(Gallery(), [enrollment]),
    )
    update_ids = [gallery.observe(sequence).update for sequence in sequences]
    for sequence in sequences[::2]:
        expected_gallery.observe(sequence)
    gallery.undo(update_ids[1])
    assert gallery.identify(sequences[1]) == expected_gallery.identify(sequences[1])
    with pytest.raises(NotFoundError, match="no update"):
        gallery.undo(update_ids[1])


def test_mislabeled_updates_do_not_validate_each_other(generator):
    genuine, impostor = generator.sample(2, 7, 3)
    gallery = enroll_all(Gallery(generator.sample(300, 3)), genuine[:1])
    genuine_id = gallery.teach("0", genuine[1])
    mislabeled_ids = [gallery.teach("0", sequence) for sequence in impostor[:6]]
    assert gallery.identify(impostor[6]).name is None
    assert gallery.heal() == mislabeled_ids
    assert gallery.ensembles["0"].decisions == (genuine_id,)


@pytest.mark.parametrize("rule", ["calibrated", "paper"])
def test_forget_removes_all_derived_state(generator, rule):
    others = generator.sample(12, 2, 5)
    states = []
    for erased_frames in generator.sample(2, 5):
        gallery = Gallery(rule=rule)
        gallery.enroll("erased", erased_frames)
        enroll_all(gallery, others[:, 0]).teach("3", others[3, 1])
        gallery.forget("erased")
        assert gallery.identify(erased_frames).name != "erased"
        states.append(serialize_ensembles(gallery))
    assert states[0] == states[1]
    with pytest.raises(NotFoundError, match="'erased'"):
        gallery.forget("erased")


@pytest.mark.parametrize("rule", ["calibrated", "paper"])
@pytest.mark.parametrize(
    ("sequence", "message"),
    [
        (np.ones((2, 63)), "63 dimensions but the gallery's have 64"),
        (np.full((2, 64), np.nan), "NaN"),
        (np.full(64, np.inf), "infinite"),
        (np.empty((0, 64)), "empty"),
        ([], "empty"),
        ([np.ones(64), np.zeros(64)], "frame 1 is a zero vector"),
        (np.ones((2, 2, 64)), "frames × dimensions"),
        ([[1.0, 2.0], [1.0]], "same length"),
        ("ada.jpg", "real numbers"),
        (None, "real numbers"),
    ],
)
def test_invalid_sequence_raises_and_preserves_state(generator, rule, sequence, message):
    gallery = enroll_all(Gallery(rule=rule), generator.sample(2, 5))
    before = serialize_ensembles(gallery)
    for name in ("0", "new"):
        with pytest.raises(KithfaceError, match=message):
            gallery.enroll(name, sequence)
    with pytest.raises(KithfaceError, match=message):
        gallery.observe(sequence)
    assert serialize_ensembles(gallery) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fpir": 0}, "fpir"),
        ({"fpir": float("nan")}, "fpir"),
        ({"seed": -1}, "seed"),
        ({"rule": "weibull"}, "rule"),
        ({"background": [np.ones(4), np.ones(5)]}, "dimensions"),
    ],
)
def test_invalid_argument_raises(arguments, message):
    with pytest.raises(KithfaceError, match=message):
        Gallery(**arguments)

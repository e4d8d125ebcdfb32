import numpy as np
import pytest

from kithface.adaptation.model import ModelBundle
from kithface.adaptation.pipeline import check_source, run_pipeline, run_preparation
from kithface.adaptation.plan import HELD_OUT
from kithface.adaptation.preparation.prototypes import compute_class_statistics
from kithface.adaptation.settings import TrainingSettings
from kithface.adaptation.training.batches import BatchLoader
from kithface.adaptation.training.collectives import ProcessGroup
from kithface.common.storage_path import StoragePath
from kithface.datasets.synthetic.degradations import simulate_low_light, simulate_low_resolution
from kithface.datasets.synthetic.faces import draw_face
from kithface.encoders.inference import Embedder
from kithface.errors import KithfaceError
from kithface.gallery import Context, Matcher, enroll
from tests.support.synthetic_data import create_synthetic_dataset, create_tiny_encoder
from tests.support.training_jobs import create_job


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    return StoragePath(str(tmp_path_factory.mktemp("storage")))


@pytest.fixture(scope="module")
def source(storage):
    return create_synthetic_dataset(storage / "day", range(200), photos=6)


@pytest.fixture(scope="module")
def target(storage):
    return create_synthetic_dataset(storage / "dim", range(1000, 1120), 6, simulate_low_light)


@pytest.fixture(scope="module")
def base_result(storage, source, executor):
    settings = TrainingSettings.from_method("base", epochs=15)
    job = create_job(ModelBundle(create_tiny_encoder()), source, None, settings, storage / "base")
    return run_pipeline(job, executor)


@pytest.fixture(scope="module")
def base(base_result):
    return base_result.model


@pytest.fixture
def prepare_run(base, directory, executor):
    return lambda target, settings, source=None: run_preparation(
        create_job(base, target, source, settings, directory), executor
    )


def test_base_training_converges_and_keeps_one_exemplar_per_identity(base, base_result):
    [domain] = base.domains
    assert base_result.assessment.results["day"].tar_at_far["0.01"] > 0.8
    assert domain.exemplars.image_count == len(base.head) == 150
    assert not set(domain.exemplars.read_identities()) & set(domain.test.read_identities())


def test_impostor_statistics_bound_a_weak_encoders_fpir_without_a_background(base, base_result):
    embedder = Embedder(base.encoder)

    def embed_person(person_id, photo_count):
        return embedder.embed([draw_face(person_id, index) for index in range(photo_count)])

    queries = [embed_person(person_id, 1) for person_id in range(7000, 7500)]

    def measure_fpir(impostors):
        matcher = Matcher(impostors=impostors)
        for person_id in range(6000, 6010):
            ensemble = enroll(None, embed_person(person_id, 5), Context())
            matcher.put(str(person_id), ensemble.packed())
        return np.mean([bool(matcher.decide(query).key) for query in queries])

    impostors = list(base_result.assessment.impostors.values())
    assert measure_fpir(impostors) <= min(0.025, measure_fpir([]))


def test_the_gate_passes_fawf_and_rejects_fine_tuning(base, target, directory, executor):
    verdicts = {}
    for method in ("fawf", "finetune"):
        settings = TrainingSettings.from_method(method, learning_rate=0.02)
        job = create_job(base, target, None, settings, directory / method)
        verdicts[method] = run_pipeline(job, executor).assessment.verdict
    assert verdicts["fawf"].passed, verdicts["fawf"].reasons
    assert not verdicts["finetune"].passed
    assert any("day" in reason for reason in verdicts["finetune"].reasons)


@pytest.mark.parametrize(
    ("method", "overrides", "old_class_count", "replay_sizes", "has_prototypes", "has_teacher"),
    [
        ("fawf", {}, 150, [150], True, True),
        ("fawf", {"prototypes": False}, 150, [150], False, True),
        ("joint", {}, 150, [1200], True, False),
        ("finetune", {}, 0, [], False, False),
        ("lwf", {}, 150, [], False, True),
        ("icarl", {}, 150, [150], False, True),
    ],
)
def test_each_method_gets_its_head_and_splits(
    prepare_run,
    base,
    source,
    target,
    executor,
    method,
    overrides,
    old_class_count,
    replay_sizes,
    has_prototypes,
    has_teacher,
):
    run = prepare_run(target, TrainingSettings.from_method(method, **overrides), source)
    plan, head = run.plan, run.plan.initial_weights.read_head()
    assert (plan.old_class_count, len(head)) == (old_class_count, old_class_count + 90)
    assert [split.dataset.image_count for split in plan.splits[1:]] == replay_sizes
    assert plan.settings.needs_teacher == has_teacher
    prototypes = compute_class_statistics(target.dataset, base.encoder, executor).prototypes
    expected_rows = prototypes[run.class_assignment.new_class_labels]
    assert np.allclose(head[old_class_count:], expected_rows) == has_prototypes


def test_disabling_mes_selects_different_exemplars(prepare_run, base, source, target):
    settings = TrainingSettings(exemplar_margin=0)
    with pytest.raises(KithfaceError, match="--source"):
        check_source(base, None, None, settings)
    [domain] = prepare_run(target, settings, source).parent.domains
    assert domain.exemplars.read_identities() == base.domains[0].exemplars.read_identities()
    assert domain.exemplars.digest != base.domains[0].exemplars.digest


def test_onboarding_needs_no_earlier_data_set(base, directory, executor):
    settings = TrainingSettings(epochs=1)
    night = create_synthetic_dataset(directory / "night", range(2000, 2040), 4, simulate_low_light)
    parent = run_pipeline(create_job(base, night, None, settings, directory / "1"), executor).model
    night.dataset.location.remove_directory()
    hall = create_synthetic_dataset(directory / "hall", range(3000, 3040))
    result = run_pipeline(create_job(parent, hall, None, settings, directory / "2"), executor)
    assert list(result.assessment.comparisons) == ["day", "night", "hall"]
    classes = np.concatenate([domain.classes for domain in result.model.domains])
    assert set(classes) == set(range(result.model.class_count))


def test_overlapping_identities_keep_their_class_or_stay_held_out(prepare_run, base, directory):
    person_ids = [*range(40), *range(4000, 4020)]
    target = create_synthetic_dataset(directory / "both", person_ids, 4, simulate_low_resolution)
    assignment = prepare_run(target, TrainingSettings()).class_assignment
    [domain] = base.domains
    expected = dict(zip(domain.exemplars.read_identities(), domain.classes, strict=True))
    expected |= dict.fromkeys(domain.test.read_identities(), HELD_OUT)
    classes = dict(zip(target.dataset.read_identities(), assignment.classes, strict=True))
    assert all(classes[f"person {n}"] == expected[f"person {n}"] for n in range(40))
    assert all(not 0 <= classes[f"person {n}"] < 150 for n in range(4000, 4020))


def test_batches_have_exact_teacher_features_and_no_test_identities(
    prepare_run, base, target, tmp_path
):
    loader = BatchLoader(prepare_run(target, TrainingSettings(rehearsal=0)).plan, tmp_path)
    assert len(loader) == 90 * 6 + 150
    [epoch] = loader.stream(range(0, 1, len(loader)), ProcessGroup(), 1)
    assert np.bincount(epoch.classes).tolist() == [1] * 150 + [6] * 90
    expected_features = Embedder(base.encoder).embed(list(epoch.faces))
    np.testing.assert_allclose(epoch.teacher_features, expected_features, atol=1e-4)
    batches = [next(loader.stream(range(0, 1, 30), ProcessGroup(rank, 3), 1)) for rank in range(3)]
    assert np.array_equal(np.concatenate([batch.faces for batch in batches]), epoch.faces[:30])


def test_a_small_domain_is_replayed_from_augmented_copies(prepare_run, base, target):
    _, replay_split = prepare_run(target, TrainingSettings(rehearsal=1)).plan.splits
    records = list(replay_split.dataset.read_records())
    assert np.bincount([record.label for record in records]).tolist() == [90 * 6 // 150] * 150
    assert len({record.image for record in records}) == len(records)
    assert set(base.domains[0].exemplars.read_records()) < set(records)


def test_a_diverging_run_raises_and_writes_no_result(prepare_run, target, executor):
    plan = prepare_run(target, TrainingSettings(learning_rate=1e30)).plan
    with pytest.raises(KithfaceError, match="diverged"):
        executor.train(plan)
    assert not plan.result.exists()


def test_a_domain_too_small_to_measure_fails_the_gate(base, directory, executor):
    target = create_synthetic_dataset(directory / "small", range(5000, 5006))
    job = create_job(base, target, None, TrainingSettings(epochs=1), directory, gate_tolerance=1)
    verdict = run_pipeline(job, executor).assessment.verdict
    assert not verdict.passed
    assert "could not be measured" in verdict.reasons[0]


@pytest.mark.parametrize("values", [{"epochs": 0}, {"negatives": 2}, {"learning_rate": np.nan}])
def test_invalid_settings_are_rejected(values):
    with pytest.raises(KithfaceError, match=next(iter(values))):
        TrainingSettings(**values)

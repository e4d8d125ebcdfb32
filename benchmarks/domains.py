"""Onboards three domains in a row, then compares every method and ablation on one of them.

    python -m benchmarks.domains [--encoder FILE] [--seeds N] [--validation]

Prints Markdown tables of TAR at FAR 0.001. Defaults are chosen with --validation, whose
identities are disjoint from the test identities.
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from kithface.adaptation.feature_cache import (
    list_missing_feature_files,
    load_all_features,
)
from kithface.adaptation.local_executor import LocalExecutor
from kithface.adaptation.model import ModelBundle
from kithface.adaptation.pipeline import run_pipeline
from kithface.adaptation.settings import TrainingSettings
from kithface.common.storage_path import StoragePath
from kithface.datasets.shards import NamedDataset
from kithface.datasets.synthetic.degradations import simulate_low_resolution
from kithface.encoders.loading import load_encoder
from kithface.evaluation.verification import evaluate_verification
from kithface.vision.crops import decode_face, encode_face
from tests.support.shared_data import (
    SHARED_DIRECTORY,
    read_cfp_names_in_lfw,
    read_people,
    write_people_dataset,
)
from tests.support.training_jobs import create_job

CHAIN = ("Yale B", "CFP", "Low resolution")
VARIANTS = {
    "fawf": ("fawf", {}),
    "fawf, as published": ("fawf", {"anchor": 0, "rehearsal": 0, "distillation": 1}),
    "fawf without MES": ("fawf", {"exemplar_margin": 0}),
    "fawf without PCE": ("fawf", {"prototypes": False}),
    "fawf without H&S": ("fawf", {"distillation": 0}),
    "joint": ("joint", {}),
    "finetune": ("finetune", {}),
    "lwf": ("lwf", {}),
    "icarl": ("icarl", {}),
}


def select_images(people, names, predicate=lambda file: True, max_count=None):
    return {
        name: dict(
            islice(((f, image) for f, image in people[name].items() if predicate(f)), max_count)
        )
        for name in names
    }


def degrade_resolution(people):
    rng = np.random.default_rng(0)
    return {
        name: {
            f: encode_face(simulate_low_resolution(decode_face(i), rng)) for f, i in photos.items()
        }
        for name, photos in people.items()
    }


def write_domains(directory, use_validation_split):
    """Returns each domain's training set and test set, whose identities are disjoint."""
    rng = np.random.default_rng(0)
    lfw, yale, cfp = (read_people(f"{name}-aligned.zip") for name in ("lfw", "yaleb", "cfp"))
    frequent_names = rng.permutation([name for name in lfw if len(lfw[name]) >= 4]).tolist()
    also_in_lfw = read_cfp_names_in_lfw()
    cfp_only = rng.permutation([name for name in cfp if name not in also_in_lfw]).tolist()
    yale_names = list(yale)
    lfw_test, cfp_test, yale_test = frequent_names[200:300], cfp_only[:100], yale_names[26:]
    yale_train = yale_names[:26]
    if use_validation_split:
        lfw_test = frequent_names[550:] + [name for name in lfw if len(lfw[name]) == 3][:150]
        cfp_test, yale_train, yale_test = also_in_lfw, yale_names[:18], yale_names[18:26]
    lfw_test_images = select_images(lfw, lfw_test, max_count=10)
    domains = {
        "LFW": (select_images(lfw, frequent_names[:200], max_count=10), lfw_test_images),
        "Yale B": (select_images(yale, yale_train), select_images(yale, yale_test)),
        "CFP": (
            select_images(cfp, cfp_only[100:]),
            select_images(
                cfp, cfp_test, lambda file: file.startswith("profile") or file < "frontal_03"
            ),
        ),
        "Low resolution": (
            degrade_resolution(select_images(lfw, frequent_names[300:550], max_count=10)),
            degrade_resolution(lfw_test_images),
        ),
    }
    return {
        name: tuple(
            write_people_dataset(people, directory / name / str(i))
            for i, people in enumerate(splits)
        )
        for name, splits in domains.items()
    }


def compute_tars(encoder, domains, executor):
    test_sets = [test for _, test in domains.values()]
    executor.extract_features(encoder, list_missing_feature_files(encoder.space, *test_sets))
    results = (
        evaluate_verification(load_all_features(encoder.space, test), test.read_labels())
        for test in test_sets
    )
    return [100 * result.tar_at_far["0.001"] for result in results]


def onboard_sequence(encoder, domains, targets, settings):
    """Returns the TARs on every domain, after onboarding each of `targets` in turn."""
    executor, model, rows = LocalExecutor(thread_count=1), ModelBundle(encoder), []
    source = NamedDataset("LFW", domains["LFW"][0])
    with tempfile.TemporaryDirectory() as scratch:
        for name in targets:
            target = NamedDataset(name, domains[name][0])
            job = create_job(model, target, source, settings, StoragePath(scratch) / name)
            model = run_pipeline(job, executor).model
            rows.append(compute_tars(model.encoder, domains, executor))
            source = None
    return rows


def print_table(title, columns, rows):
    print(f"\n| {title} | {' | '.join(columns)} |\n|{' --- |' * (len(columns) + 1)}")
    for label, values in rows.items():
        print(f"| {label} | {' | '.join(f'{value:.1f}' for value in values)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--encoder", type=Path, default=SHARED_DIRECTORY / "models/mobilefacenet.onnx"
    )
    parser.add_argument("--compare-on", choices=CHAIN, default=CHAIN[-1])
    parser.add_argument("--chain-only", action="store_true")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    encoder = load_encoder(options.encoder)
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(options.processes, get_context("spawn")) as pool,
    ):
        domains = write_domains(StoragePath(scratch), options.validation)
        initial_tars = compute_tars(encoder, domains, LocalExecutor())

        def submit_runs(targets, method, overrides):
            seeds = range(options.seeds)
            seed_settings = (
                TrainingSettings.from_method(method, seed=seed, test_share=0, **overrides)
                for seed in seeds
            )
            return [
                pool.submit(onboard_sequence, encoder, domains, targets, settings)
                for settings in seed_settings
            ]

        def average_results(futures):
            return np.mean([future.result() for future in futures], axis=0)

        chain_futures = submit_runs(CHAIN, "fawf", {})
        variants = {} if options.chain_only else VARIANTS
        variant_futures = {
            name: submit_runs([options.compare_on], *variant) for name, variant in variants.items()
        }
        steps = {
            f"+ {name}": row
            for name, row in zip(CHAIN, average_results(chain_futures), strict=True)
        }
        print_table("Model", domains, {"Pretrained": initial_tars} | steps)
        if variant_futures:
            rows = {"none": initial_tars} | {
                name: average_results(futures)[0] for name, futures in variant_futures.items()
            }
            columns = [0, list(domains).index(options.compare_on)]
            rows = {name: np.take(row, columns) for name, row in rows.items()}
            print_table("Method", ["LFW", options.compare_on], rows)


if __name__ == "__main__":
    main()

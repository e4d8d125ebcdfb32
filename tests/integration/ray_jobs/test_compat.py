"""The private names in `ray_jobs.compat` still exist, and still have their effect."""

import os

import pytest


def list_callback_names(storage_path):
    from ray.train import RunConfig
    from ray.train.torch import TorchTrainer

    from ray_jobs.compat import TorchTrainerWithoutCleaner

    trainers = (
        trainer_class(lambda: None, run_config=RunConfig(storage_path=storage_path))
        for trainer_class in (TorchTrainer, TorchTrainerWithoutCleaner)
    )
    return [{type(c).__name__ for c in trainer._create_default_callbacks()} for trainer in trainers]


def filter_callbacks_without_cleaner(storage_path):
    from ray.train import RunConfig
    from ray.train.torch import TorchTrainer

    from ray_jobs.compat import TorchTrainerWithoutCleaner

    class TrainerWithoutCallbacks(TorchTrainer):
        def _create_default_callbacks(self):
            return []

    class Trainer(TorchTrainerWithoutCleaner, TrainerWithoutCallbacks):
        pass

    Trainer(
        lambda: None, run_config=RunConfig(storage_path=storage_path)
    )._create_default_callbacks()


def build_shared_memory_op():
    os.environ["DS_ACCELERATOR"] = "cpu"
    from deepspeed.comm.torch import build_shm_op

    from ray_jobs.compat import disable_deepspeed_op_builds

    disable_deepspeed_op_builds()
    names_read = build_shm_op.__code__.co_names
    return "__compatible_ops__" in names_read, build_shm_op()


def test_the_callback_filter_removes_only_the_cleaner(run_in_subprocess, tmp_path):
    default_names, filtered_names = run_in_subprocess(list_callback_names, str(tmp_path))
    assert default_names ^ filtered_names == {"PlacementGroupCleanerCallback"}


def test_the_callback_filter_fails_if_it_removes_nothing(run_in_subprocess, tmp_path):
    with pytest.raises(AssertionError, match="PlacementGroupCleanerCallback"):
        run_in_subprocess(filter_callbacks_without_cleaner, str(tmp_path))


def test_deepspeed_builds_no_operator(run_in_subprocess):
    assert run_in_subprocess(build_shared_memory_op) == (True, None)

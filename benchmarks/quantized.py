"""The accuracy cost of `model quantize` on LFW, calibrated on disjoint identities from CFP.

python -m benchmarks.quantized
"""

import tempfile
import time

import numpy as np

from benchmarks.gallery.photos import measure_identification_rates
from kithface.adaptation.model import ModelBundle
from kithface.adaptation.quantization import quantize_model
from kithface.common.progress import ignore_progress
from kithface.common.storage_path import StoragePath
from kithface.datasets.readers.lfw_pairs import read_pairs
from kithface.datasets.shards import NamedDataset
from kithface.encoders.inference import Embedder
from kithface.encoders.loading import load_encoder
from kithface.operations.evaluate import score_pairs
from tests.support.gallery.lfw_crops import choose_crops
from tests.support.shared_data import (
    SHARED_DIRECTORY,
    read_calibration_people,
    read_people,
    write_people_dataset,
)


def iter_table_cells(encoder, lfw, crops):
    embedder, start_time = Embedder.for_best_device(encoder), time.process_time()
    embeddings = {
        label: np.array([embedder.embed(person_faces) for person_faces in crops[label]])
        for label in crops
    }
    face_count = sum(len(person_faces) for people in crops.values() for person_faces in people)
    yield f"{1000 * (time.process_time() - start_time) / face_count:.1f}"
    _, pair_metrics = score_pairs(
        embedder, lfw, read_pairs(SHARED_DIRECTORY / "data/lfw-pairs.txt"), ignore_progress
    )
    yield f"{pair_metrics.accuracy:.2%}"
    for background in (embeddings["background"][:0], embeddings["background"]):
        trials = [
            measure_identification_rates(
                embeddings["known"], embeddings["strangers"], background, 10, 5, n
            )
            for n in range(10)
        ]
        yield "{:.1%}, {:.2%}".format(*np.mean(trials, axis=0))


def main():
    crops = {k: v for k, v in choose_crops().items() if k in ("known", "strangers", "background")}
    with tempfile.TemporaryDirectory() as scratch:
        lfw = write_people_dataset(read_people("lfw-aligned.zip"), StoragePath(scratch, "lfw"))
        cfp = NamedDataset(
            "CFP", write_people_dataset(read_calibration_people(), StoragePath(scratch, "cfp"))
        )
        print("| | CPU ms a face | LFW pairs | Named, FPIR | With a background |")
        print(f"|{' --- |' * 5}")
        for name in ("sface", "mobilefacenet"):
            float_model = ModelBundle(load_encoder(SHARED_DIRECTORY / f"models/{name}.onnx"))
            int8_model, _ = quantize_model(float_model, cfp, 0.02, ignore_progress)
            for title, model in ((name, float_model), ("8 bits", int8_model)):
                cells = " | ".join(iter_table_cells(model.encoder, lfw, crops))
                print(f"| {title} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

"""A background: impostor sequences, converted to trial queries that measure a threshold."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kithface.common.arrays import Embeddings, compute_centroid, subsample_evenly
from kithface.gallery.calibrated.whitening import Whitening
from kithface.gallery.tails import (
    MIN_TAIL_IDENTITIES,
    Float64Array,
    compute_deviate,
    fisher_transform_array,
    fit_spread,
)

MIN_BACKGROUND_IDENTITIES = 20
MAX_FRAMES_PER_IDENTITY = 32
MAX_SINGLE_FRAME_TRIALS_PER_IDENTITY = 4
FOLD_COUNT = 10
# The relative increase of the spread for long sequences, if the background has too few to fit it.
ASSUMED_LENGTH_GAIN = 0.1
# A background identity that matches the gallery at this multiple of `fpir` counts as enrolled.
ENROLLED_FPIR_FACTOR = 0.1
# The maximum ratio of the spread against pooled ensembles to the spread within the background.
MAX_POOLING_GAIN = 1.15


class BackgroundTail(NamedTuple):
    """Its mean is 0, since the whitening centers the background."""

    single_frame_spread: float
    length_gain: float
    max_spread: float
    """From scores within the background, which an enrollment cannot affect. A higher spread is
    caused by enrolled identities in the background that match too weakly to be detected."""

    def compute_spread(self, frame_count: int) -> float:
        # Averaging n frames removes 1 − 1/n of their noise, which raises similar impostors' scores.
        return self.single_frame_spread + self.length_gain * (1 - 1 / frame_count)


class ImpostorCohort:
    """One camera's impostors. Each gives one whole-sequence trial and some single-frame trials."""

    def __init__(self, sequences: list[Embeddings], fpir: float) -> None:
        self.sequences = sequences
        self.whitening, self._fpir = Whitening.fit(sequences), fpir
        max_frame_trials = min(
            MAX_SINGLE_FRAME_TRIALS_PER_IDENTITY, _compute_trial_budget(fpir) // len(sequences)
        )
        frame_trials, sequence_trials = [], []
        # A whitening lowers the scores of the identities it was fitted on, so each fold uses one
        # fitted on the other folds. Folds are contiguous, as one person's tracklets tend to be.
        for fold in np.array_split(np.arange(len(sequences)), FOLD_COUNT):
            start, stop = fold[0], fold[-1] + 1
            whitening = Whitening.fit(sequences[:start] + sequences[stop:])
            for frames in sequences[start:stop]:
                sampled_frames = subsample_evenly(frames, max_frame_trials)
                frame_trials.append(whitening.compute_weights(sampled_frames))
                sequence_trials.append(whitening.compute_weights(compute_centroid(frames)[None]))
        self._frame_counts = np.array([len(frames) for frames in sequences])
        # The sequence trial of a one-frame sequence is also its single-frame trial.
        multi_frame_indices = np.flatnonzero(self._frame_counts > 1)
        frame_trials = [frame_trials[index] for index in multi_frame_indices]
        self.trials = np.concatenate(sequence_trials + frame_trials)
        frame_trial_labels = multi_frame_indices.repeat([len(trials) for trials in frame_trials])
        self._trial_labels = np.concatenate([np.arange(len(sequences)), frame_trial_labels])
        self._is_single_frame = np.concatenate(
            [self._frame_counts == 1, np.ones(len(frame_trial_labels), bool)]
        )
        self._internal_spread = self._measure_internal_spread()

    def find_enrolled(self, best_cosines: Embeddings, gallery_size: int) -> NDArray[np.bool_]:
        """Return a mask of the `sequences` that match the gallery, from each trial's top score."""
        deviate = compute_deviate(ENROLLED_FPIR_FACTOR * self._fpir / gallery_size)
        threshold = math.tanh(MAX_POOLING_GAIN * self._internal_spread * deviate)
        return best_cosines[: len(self.sequences)] > threshold

    def fit_tail(
        self, best_cosines: Embeddings, gallery_size: int, is_filtered: bool
    ) -> BackgroundTail:
        """`is_filtered` means that enrolled identities were removed, so others may remain."""
        best_scores = fisher_transform_array(best_cosines)
        is_impostor = ~self.find_enrolled(best_cosines, gallery_size)
        if is_impostor.mean() < 1 - self._fpir:
            is_impostor[:] = True  # `max_spread` bounds the effect of the enrolled identities
        frame_scores = best_scores[self._is_single_frame & is_impostor[self._trial_labels]]
        spread = self._fit_spread(frame_scores, gallery_size, int(is_impostor.sum()))
        is_multi_frame = is_impostor & (self._frame_counts > 1)
        if (sequence_count := int(is_multi_frame.sum())) < MIN_BACKGROUND_IDENTITIES:
            length_gain = ASSUMED_LENGTH_GAIN * spread
        else:
            sequence_scores = best_scores[: len(self.sequences)][is_multi_frame]
            sequence_spread = self._fit_spread(sequence_scores, gallery_size, sequence_count)
            noise_reduction = float(np.mean(1 - 1 / self._frame_counts[is_multi_frame]))
            length_gain = max(sequence_spread - spread, 0) / noise_reduction
        max_spread = self._internal_spread * (1 if is_filtered else MAX_POOLING_GAIN)
        return BackgroundTail(spread, length_gain, max_spread)

    def _fit_spread(
        self, best_scores: Float64Array, gallery_size: int, identity_count: int
    ) -> float:
        spread = fit_spread(best_scores, gallery_size, identity_count, self._fpir)
        assert spread is not None  # MIN_BACKGROUND_IDENTITIES is enough for a fit
        # If the threshold is extrapolated, up to one standard error is added.
        extrapolation = max(1 - identity_count * self._fpir / MIN_TAIL_IDENTITIES, 0)
        return spread * (1 + extrapolation * 0.4 / math.sqrt(identity_count))

    def _measure_internal_spread(self) -> float:
        """Score each half against itself, under a whitening fitted on the other half."""
        half_size, best_cosines = len(self.sequences) // 2, []
        halves = self.sequences[:half_size], self.sequences[half_size : 2 * half_size]
        for train_sequences, test_sequences in (halves, halves[::-1]):
            centroids = np.stack([compute_centroid(frames) for frames in test_sequences])
            whitened = Whitening.fit(train_sequences).transform(centroids)
            best_cosines.append((whitened @ whitened.T - 2 * np.eye(half_size)).max(axis=1))
        best_scores = fisher_transform_array(np.concatenate(best_cosines))
        return self._fit_spread(best_scores, half_size - 1, 2 * half_size)


def sample_impostors(sequences: list[Embeddings], fpir: float, seed: int) -> list[Embeddings]:
    # Copies of one sequence would count as distinct identities, and give far too low a threshold.
    distinct = list({frames.tobytes(): frames for frames in sequences}.values())
    indices = np.random.default_rng(seed).permutation(len(distinct))[: _compute_trial_budget(fpir)]
    return [
        subsample_evenly(distinct[index], MAX_FRAMES_PER_IDENTITY) for index in np.sort(indices)
    ]


def _compute_trial_budget(fpir: float) -> int:
    """Every trial is scored at each enrollment, and 20 expected false matches are enough."""
    return max(2000, math.ceil(20 / fpir))

"""The CosFace and distillation (H&S) losses, over a head that is sharded by class.

Each shard reduces its logits to a few numbers per sample. These summaries combine into the exact
loss, so workers exchange no logits. N counts samples, C classes, D dimensions and S shards.
"""

import torch
from torch import Tensor


def summarize_cosface(logits_NC: Tensor, columns_N: Tensor, margin: float) -> Tensor:
    """`columns_N` is each sample's class within this shard, or -1 if another shard has it."""
    is_target_NC = columns_N[:, None] == torch.arange(logits_NC.shape[1], device=logits_NC.device)
    logits_NC = logits_NC - margin * is_target_NC
    return torch.stack([logits_NC.logsumexp(1), (logits_NC * is_target_NC).sum(1)])


def cosface_loss(summaries_S2N: Tensor) -> Tensor:
    logsumexp_SN, target_logits_SN = summaries_S2N.unbind(1)
    return (logsumexp_SN.logsumexp(0) - target_logits_SN.sum(0)).mean()


def summarize_distillation(student_NC: Tensor, teacher_NC: Tensor) -> Tensor:
    """Takes the old classes' logits, already divided by the temperature."""
    expected_N = (teacher_NC.softmax(1) * student_NC).sum(1)
    return torch.stack([student_NC.logsumexp(1), teacher_NC.logsumexp(1), expected_N])


def distillation_loss(summaries_S3N: Tensor) -> Tensor:
    student_SN, teacher_SN, expected_SN = summaries_S3N.unbind(1)
    return (student_SN.logsumexp(0) - (teacher_SN.softmax(0) * expected_SN).sum(0)).mean()


def anchor_loss(features_ND: Tensor, teacher_ND: Tensor, is_exemplar_N: Tensor) -> Tensor:
    """Exemplars' cosine distance from the teacher. H&S constrains only the old classes' span."""
    return ((1 - (features_ND * teacher_ND).sum(1)) * is_exemplar_N).mean()

"""FAwF as published, in a plain PyTorch loop: SGD, an unsharded head and no feature cache.

It uses frozen BatchNorm statistics, the channels-last layout and, on a GPU, mixed precision.
"""

from contextlib import contextmanager

import torch
import torch.nn.functional as F

from kithface.adaptation.training.head import copy_to_device
from kithface.encoders.pytorch.network import OnnxModule, ScaledParameter
from kithface.encoders.pytorch.operators import OPERATORS

SCALE, MARGIN, TEMPERATURE = 64, 0.4, 2
PEAK_LEARNING_RATE = 0.03
"""Of 0.003, 0.01 and 0.03, the best on the validation identities."""


class UnscaledParameter(torch.nn.Module):
    def __init__(self, value):
        super().__init__()
        self.value = torch.nn.Parameter(value.detach())

    def forward(self):
        return self.value


def build_unscaled_network(encoder, device):
    network = OnnxModule(encoder)
    for index, tensor in enumerate(network.tensors):
        if isinstance(tensor, ScaledParameter):
            network.tensors[index] = UnscaledParameter(tensor())
    return network.to(device).eval()


@contextmanager
def use_builtin_prelu():
    custom_prelu = OPERATORS["PRelu"]
    OPERATORS["PRelu"] = lambda x, slope: F.prelu(x, slope.flatten().to(x.dtype))
    try:
        yield
    finally:
        OPERATORS["PRelu"] = custom_prelu


@use_builtin_prelu()
def train(
    encoder, initial_head, old_class_count, batches, step_count, device="cpu", from_scratch=False
):
    """With an `old_class_count` of 0 there is no teacher, as in base and joint training."""
    student = build_unscaled_network(encoder, device).train(from_scratch)
    teacher = build_unscaled_network(encoder, device) if old_class_count else None
    head = torch.nn.Parameter(torch.tensor(initial_head, device=device))
    old_head, soft_scale = F.normalize(head.detach()[:old_class_count]), SCALE / TEMPERATURE
    parameters = [*student.parameters(), head]
    optimizer = torch.optim.SGD(parameters, PEAK_LEARNING_RATE, momentum=0.9)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, PEAK_LEARNING_RATE, total_steps=step_count
    )
    for batch in batches:
        faces, classes = (copy_to_device(array, device) for array in (batch.faces, batch.classes))
        with torch.autocast("cuda", torch.bfloat16, enabled=faces.is_cuda):
            cosines = F.normalize(student(faces)) @ F.normalize(head).T
            margins = torch.zeros_like(cosines).scatter_(1, classes[:, None], MARGIN)
            loss = F.cross_entropy(SCALE * (cosines - margins), classes)
            if teacher is not None:
                with torch.no_grad():
                    teacher_logits = soft_scale * F.normalize(teacher(faces)) @ old_head.T
                student_logits = soft_scale * cosines[:, :old_class_count]
                loss = loss + F.cross_entropy(student_logits, teacher_logits.softmax(1))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 5)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return student

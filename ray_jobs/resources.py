"""Derives worker and thread counts from the Ray cluster's resources."""

from dataclasses import dataclass

import ray

from kithface.errors import KithfaceError

_MAX_CPU_WORKERS_PER_NODE = 4
"""With more, the local batch would be too small. Further cores become threads."""
_SCALE_UP_TIMEOUT_SECONDS = 1800


def request_gpus(gpu_count: int) -> None:
    """Work is sized for the existing nodes, and an autoscaler adds nodes only on demand."""
    if ray.cluster_resources().get("GPU", 0) < gpu_count:
        placement_group = ray.util.placement_group([{"GPU": 1}] * gpu_count)
        try:
            if not placement_group.wait(_SCALE_UP_TIMEOUT_SECONDS):
                raise KithfaceError(
                    f"The Ray cluster did not scale up to {gpu_count} GPUs within "
                    f"{_SCALE_UP_TIMEOUT_SECONDS // 60} minutes."
                )
        finally:
            ray.util.remove_placement_group(placement_group)


@dataclass(frozen=True)
class ClusterResources:
    node_cpu_counts: tuple[int, ...]
    """Of the worker nodes: those with a GPU if there are any, else those with a CPU."""
    gpu_count: int

    @classmethod
    def from_cluster(cls) -> ClusterResources:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpu_count = sum(int(node.get("GPU", 0)) for node in nodes)
        worker_nodes = [node for node in nodes if node.get("GPU" if gpu_count else "CPU", 0) >= 1]
        if not worker_nodes:
            raise KithfaceError("The Ray cluster has no node with a CPU or a GPU.")
        return cls(tuple(int(node.get("CPU", 0)) for node in worker_nodes), gpu_count)

    @property
    def device(self) -> str:
        return "cuda" if self.gpu_count else "cpu"

    def resolve_worker_count(self, requested_count: int | None) -> int:
        if requested_count is None:
            cpu_workers = (min(count, _MAX_CPU_WORKERS_PER_NODE) for count in self.node_cpu_counts)
            return self.gpu_count or sum(cpu_workers)
        max_count = self.gpu_count or sum(self.node_cpu_counts)
        if not 1 <= requested_count <= max_count:
            raise KithfaceError(
                f"This cluster can run 1 to {max_count} workers, not {requested_count}."
            )
        return requested_count

    def compute_threads_per_task(self, task_count: int) -> int:
        """Returns the cores available to each of `task_count` concurrent tasks."""
        tasks_per_node = -(-task_count // len(self.node_cpu_counts))
        return max(1, min(self.node_cpu_counts) // tasks_per_node)

"""The profiler, whose times are in microseconds."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple


class ProfilerData(NamedTuple):
    inference_data: dict[str, Any]
    per_workload_execution_data: dict[str, dict[str, Any]]


class IProfiler:
    def __init__(self) -> None:
        self._is_enabled = False
        self._inferences: list[float] = []
        self._workloads: dict[tuple[str, str], list[float]] = defaultdict(list)

    def EnableProfiling(self, enableProfiling: bool) -> None:
        self._is_enabled = enableProfiling

    def IsProfilingEnabled(self) -> bool:
        return self._is_enabled

    def record(self, total: float, workloads: Iterable[tuple[str, str, float]]) -> None:
        """One inference, with each workload's name, backend and time."""
        self._inferences.append(total)
        for number, (name, backend, time) in enumerate(workloads, 3):
            self._workloads[f"{name}_Execute_#{number}", backend].append(time)

    def as_json(self) -> str:
        def event(number: object, times: list[float]) -> dict[str, Any]:
            return {"type": "Event", f"Wall clock time_#{number}": {"type": "Measurement", "raw": times, "unit": "us"}}

        steps = {name: event(name.rpartition("#")[2], times) for (name, _), times in self._workloads.items()}
        whole = event(1, self._inferences) | {"Execute_#2": event(2, self._inferences) | steps}
        return json.dumps({"ArmNN": {"inference_measurements_#1": whole} if self._inferences else {}}, indent=1)

    def event_log(self) -> str:
        rows = {"EnqueueWorkload": self._inferences} | {name: times for (name, _), times in self._workloads.items()}
        lines = [f"{sum(t) / len(t):12.1f} {min(t):12.1f} {max(t):12.1f} {len(t):6}  {n}" for n, t in rows.items() if t]
        return "\n".join([f"{'Mean us':>12} {'Least':>12} {'Most':>12} {'Count':>6}  Name", *lines, ""])


def get_profiling_data(profiler: IProfiler) -> ProfilerData:
    workloads = {
        name: {"time_unit": "us", "execution_time": list(times), "backend": backend}
        for (name, backend), times in profiler._workloads.items()
    }
    return ProfilerData({"time_unit": "us", "execution_time": list(profiler._inferences)}, workloads)

"""PyArmNN reports Arm NN's exceptions as RuntimeError, which programs catch."""

from collections.abc import Iterator
from contextlib import contextmanager

from crossnn.errors import CrossnnError


class ArmnnError(CrossnnError, RuntimeError):
    pass


@contextmanager
def as_runtime_errors() -> Iterator[None]:
    try:
        yield
    except CrossnnError as error:
        raise ArmnnError(error.cause, error.cure) from error

"""Where a model is run, and what happens when it does not fit there."""

import errno
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from tokenloom.errors import InputError, TokenloomError

_ROOM = 1.5  # times the model's size; only one copy of it is in memory at a time
_WIDENED_UP_TO = 2e9  # parameters; most processors are far slower in 16 bits, but 32 take twice the memory


def check(device: str) -> None:
    """Raises InputError unless PyTorch can use the device."""
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise InputError(f"Cannot use the device {device!r}: {reason}. Try cpu, cuda, cuda:1 or mps.") from None


def best_for(model_bytes: int) -> str:
    """Chooses a device: CUDA if the model fits there, then MPS, then the CPU."""
    if torch.cuda.is_available() and torch.cuda.mem_get_info()[0] > _ROOM * model_bytes:
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def ready_on(device: str, model: Any) -> Any:
    """The model on a device, in the precision that it is run in there."""
    parameters = sum(parameter.numel() for parameter in model.parameters())
    if torch.device(device).type == "cpu" and parameters <= _WIDENED_UP_TO:
        model.float()
    return model.to(device).eval().requires_grad_(False)


def free_memory() -> None:
    """Frees a model that was let go. Its modules refer to each other, so only a collection frees them."""
    gc.collect()
    torch.cuda.empty_cache()


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an error means that memory ran out. PyTorch has a class for that only on accelerators."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    return any(words in str(error).lower() for words in ("out of memory", "allocate memory"))


@contextmanager
def reporting_lack_of_memory(device: str) -> Iterator[None]:
    """Turns an out-of-memory error into one that says what to do."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        remedy = "Use a machine with more." if device == "cpu" else "Name another with --device, such as cpu."
        raise TokenloomError(f"The device {device} ran out of memory, and nothing was saved. {remedy}") from error

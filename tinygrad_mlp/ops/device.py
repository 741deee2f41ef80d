"""The one device."""

from __future__ import annotations

from typing import TypeAlias


class device(str):
    """The CPU, which is the only device. It equals the string "cpu", as NumPy's does."""

    __slots__ = ()

    def __new__(cls, type: str = "cpu", index: int | None = None) -> device:
        check_device(type)
        return super().__new__(cls, "cpu")

    @property
    def type(self) -> str:
        return str(self)


Device: TypeAlias = str | None


def check_device(name: object) -> None:
    if name is not None and str(name) not in ("cpu", "cpu:0"):
        raise no_device(name)


def no_device(name: object) -> ValueError:
    return ValueError(
        f'there is no device {name!r}: everything runs on the CPU. Write .to("cpu"), or choose '
        'with device = "cuda" if torch.cuda.is_available() else "cpu".'
    )


CPU = device()

"""AITER's generator asks PyTorch only whether there is a GPU."""

from types import SimpleNamespace

cuda = SimpleNamespace(is_available=lambda: False)

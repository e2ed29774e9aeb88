"""As much of a PyTorch for ROCm as Triton and FlyDSL need to be imported and to launch."""

from types import SimpleNamespace


class dtype:
    def __init__(self, name):
        self.name = name

    def __str__(self):
        return f"torch.{self.name}"


class Tensor:
    pass


_FLOATS = "float16", "bfloat16", "float32", "float64"
_INTEGERS = "bool", "uint8", "int8", "int16", "int32", "int64"
globals().update((name, dtype(name)) for name in (*_FLOATS, *_INTEGERS))
version = SimpleNamespace(hip="6.3")
cuda = SimpleNamespace(
    Stream=type("Stream", (), {}),
    is_available=lambda: True,
    current_device=lambda: 0,
    set_device=lambda device: None,
    get_device_capability=lambda device=0: (9, 4),
    current_stream=lambda device=0: SimpleNamespace(cuda_stream=0),
)

"""Triton's own driver for a target, over a stand-in for its C module, so that it needs no GPU."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from .host_modules import HIP_PLACEHOLDER, Build, intercept, portable_name


class _Properties(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        advice = "; put {cu_num} in the command" * (name == "multiprocessor_count")
        raise KeyError(f"a warm-up has no GPU to tell its {name}{advice}")


class _HostModule:
    """Loads and launches nothing."""

    def __init__(self, properties: _Properties) -> None:
        self.properties = properties

    def get_device_properties(self, device: int) -> _Properties:
        return self.properties

    def load_binary(self, *arguments: object) -> tuple[int, ...]:
        return 1, 1, 0, 0, 1024  # module, function, registers, spills, most threads

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *arguments, **keywords: None


class StandIn:
    def __init__(self, arch: str, cu_count: int, cache: Path, shared: Path) -> None:
        self.arch, self.cache, self.shared = arch, cache, shared
        self.is_cuda = arch.startswith("sm_")
        # Every configuration is compiled. The real GPU will refuse those that do not fit it.
        self.properties = _Properties(
            arch=arch,
            warpSize=64 if arch.startswith("gfx9") else 32,
            max_shared_mem=2**31,
            cooperativeLaunch=True,
        )
        if cu_count:
            self.properties["multiprocessor_count"] = cu_count
        self.driver: Any = None
        self.unbuilt: list[tuple[str, str, Build]] = []

    def install(self) -> None:
        sys.modules["triton.runtime.driver"]._create_driver = self.create_driver  # type: ignore[attr-defined]
        kernel_class = import_module("triton.compiler.compiler").CompiledKernel
        construct = kernel_class.__init__

        def construct_with_launcher(kernel: Any, *arguments: Any) -> None:
            construct(kernel, *arguments)
            # Up to 3.6 each signature has a module, and kernel.warmup() does not ask for it.
            if self.driver and self.driver is import_module("triton.runtime").driver.active:
                self.driver.launcher_cls(kernel.src, kernel.metadata)
            while self.unbuilt:
                self.keep(*self.unbuilt.pop())

        kernel_class.__init__ = construct_with_launcher

    def create_driver(self) -> Any:
        backend: Any = import_module(
            f"triton.backends.{'nvidia' if self.is_cuda else 'amd'}.driver"
        )
        intercept(backend, self.make_module)
        if self.is_cuda:
            backend.library_dirs = list
            parts = backend.CudaDriver, backend.CudaUtils, backend.CudaLauncher
        else:
            backend._get_path_to_hip_runtime_dylib = lambda: HIP_PLACEHOLDER
            parts = backend.HIPDriver, backend.HIPUtils, backend.HIPLauncher
        driver = self.driver = object.__new__(parts[0])  # its constructor would ask PyTorch
        driver.utils, driver.launcher_cls = parts[1](), parts[2]
        driver.get_current_device = lambda: 0
        driver.set_current_device = driver.get_current_stream = lambda device=0: 0
        driver.get_device_capability = lambda device=0: divmod(int(self.arch[3:].rstrip("af")), 10)
        driver.get_active_torch_device = lambda: import_module("torch").device("cpu")
        driver.get_benchmarker = lambda: _call_once
        return driver

    def make_module(self, source: str, name: str, build: Build) -> _HostModule:
        self.unbuilt.append((source, name, build))  # not worth a build unless a kernel follows
        return _HostModule(self.properties)

    def keep(self, source: str, name: str, build: Build) -> None:
        """The jobs of one build share the modules."""
        file = portable_name(source, name)
        for folder in self.shared, self.cache:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
        if not (self.shared / file).exists():
            with tempfile.TemporaryDirectory(dir=self.shared) as folder_name:
                os.replace(self.compile(source, name, build, folder_name), self.shared / file)
        shutil.copyfile(self.shared / file, self.cache / file)

    def compile(self, source: str, name: str, build: Build, folder: str) -> str:
        path = Path(folder, f"{name}.c")
        path.write_text(source)
        flags = ["-s"]
        if self.is_cuda:  # an empty library, so that the module asks for the driver's
            stub = f"{folder}/libcuda.so.1"
            words = ["-shared", "-Wl,-soname,libcuda.so.1", "-x", "c", os.devnull, "-o", stub]
            subprocess.run([os.environ.get("CC", "cc"), *words], check=True)
            flags += ["-Wl,--no-as-needed", stub]
        includes = build.arguments.get("include_dirs", [])
        compile_c = import_module("triton.runtime.build")._build
        return str(compile_c(name, str(path), folder, [], includes, [], flags))


def _call_once(launch: Callable[[], object], quantiles: Any = None, **options: object) -> Any:
    launch()
    return [1.0] * len(quantiles) if quantiles else 1.0

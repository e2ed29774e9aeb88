"""Has AITER's JIT build one module, as the first call of one of its ops would.

`import aiter` would build other modules first, so only its JIT is imported.
"""

import importlib.util
import inspect
import sys

[package] = importlib.util.find_spec("aiter").submodule_search_locations
sys.path.insert(0, f"{package}/jit")
core = importlib.import_module("core")
settings = core.get_args_of_build(sys.argv[1]) | {"md_name": sys.argv[1]}
wanted = inspect.signature(core.build_module).parameters
core.build_module(**{name: value for name, value in settings.items() if name in wanted})

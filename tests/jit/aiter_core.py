"""Imports AITER's core alone, which needs no PyTorch, and prints what its ops would read.

It knows nothing of kbundle.
"""

import hashlib
import importlib.util
import json
import os
import sys
from pathlib import Path

import pandas

sys.modules["aiter"] = importlib.util.module_from_spec(importlib.util.find_spec("aiter"))
core = importlib.import_module("aiter.jit.core")
configs = getattr(core, "AITER_CONFIGS", core)
report = {"tables": {}, "asm_dir": os.environ.get("AITER_ASM_DIR")}
for name in sys.argv[1:]:
    path = getattr(configs, f"AITER_CONFIG_{name}_FILE")
    report["tables"][name] = {"path": str(path), "rows": pandas.read_csv(path).to_dict("records")}
folder = Path(report["asm_dir"] or os.devnull)
report["objects"] = {
    str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
    for path in folder.rglob("*.*")
}
print(json.dumps(report))

"""AITER's lookups, written plainly from its documented behaviour, apart from the preset."""

import csv

MOE = "token model_dim inter_dim expert topk act_type dtype q_dtype_a q_dtype_w q_type"
KEYS = {
    family: columns.split()
    for family, columns in {
        "a4w4_blockscale_tuned_gemm": "M N K",
        "a8w8_blockscale_tuned_gemm": "M N K",
        "a8w8_blockscale_bpreshuffle_tuned_gemm": "M N K",
        "a8w8_tuned_gemm": "M N K q_dtype_w",
        "a8w8_bpreshuffle_tuned_gemm": "M N K q_dtype_w",
        "bf16_tuned_gemm": "M N K bias dtype outdtype scaleAB bpreshuffle",
        "a8w8_tuned_batched_gemm": "B M N K",
        "bf16_tuned_batched_gemm": "B M N K",
        "batched_gemm_a8w8_blockscale_mxscale_tuned": "b m n k",
        "tuned_fmoe": f"{MOE} use_g1u1 doweight_stage1",
        "tuned_fhmoe": f"{MOE} use_g1u1 doweight_stage1 shared_expert_id hidden_pad "
        "intermediate_pad gate_mode",
        "tuned_grouped_fmoe": MOE,
        "chunk_gdn_h_opt_tuned": "H Hg V is_varlen use_h0 store_fs snapshot_bf16 state_bf16 "
        "total_chunks max_seq_chunks",
    }.items()
}


def read_family(root, family):
    configs = root / "aiter/configs"
    paths = [configs / f"{family}.csv", *sorted((configs / "model_configs").iterdir())]
    rows = []
    for path in paths:
        if path.exists() and family in path.name and "untuned" not in path.name:
            rows += csv.DictReader(path.read_text().splitlines(), restval="")
    for row in rows:
        if "gfx" not in row:
            row["gfx"] = {"80": "gfx942", "304": "gfx942", "256": "gfx950"}[row["cu_num"]]
    return rows


def next_power_of_two(n):
    power = 1
    while power < n:
        power *= 2
    return power


def padded_sizes(m, n):
    step = 16 if m <= 256 else 32 if m <= 1024 else 64 if m <= 4096 else 128
    return [m, -(-m // step) * step, 8192 if m > 8192 and n > 4096 else next_power_of_two(m)]


def token_tier(token):
    return next_power_of_two(token) if token < 32768 else 32768 if token < 131072 else 131072


class Family:
    """One family on one GPU. A key is a dict of texts."""

    def __init__(self, name, rows, gfx, cu_num):
        self.name = name
        self.columns = KEYS[name]
        self.arch_rows = [r for r in rows if r["gfx"] == gfx and r.get("_tag") != "flydsl_fallback"]
        self.rows = [r for r in self.arch_rows if r.get("cu_num", str(cu_num)) == str(cu_num)]
        self.by_key = {}
        for row in self.rows:
            self.by_key.setdefault(self.values(row), row)

    def values(self, key):
        return tuple(key[column] for column in self.columns)

    def find(self, key):
        if self.name == "tuned_grouped_fmoe":
            return self.find_grouped(key | {"token": str(token_tier(int(key["token"])))})
        tries = (self.by_key.get(self.values(key | change)) for change in self.changes(key))
        return next(filter(None, tries), None)

    def changes(self, key):
        if "token" in key:
            tier = token_tier(int(key["token"]))
            if self.name == "tuned_fhmoe":
                return [{"token": str(tier)}]
            tiers = [tier, 32768] if tier == 131072 else [tier]
            # AITER's retry without act_type finds kernels that it then refuses to run.
            return [{"token": str(t)} for t in tiers]
        if self.name.endswith("tuned_batched_gemm") or "H" in key:
            return [{}]
        m, n = ("M", "N") if "M" in key else ("m", "n")
        return [{m: str(size)} for size in padded_sizes(int(key[m]), int(key[n]))]

    def find_grouped(self, key):
        for rows in (self.rows, self.arch_rows):
            fits = [row for row in rows if all(row[c] in ("", key[c]) for c in self.columns)]
            if fits:
                return min(fits, key=lambda row: float(row["us"]))
        return None

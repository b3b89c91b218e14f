"""TileBench's names for dtypes."""

THEIRS = {
    "float32": "fp32",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8_e4m3fn",
    "float8_e5m2": "fp8_e5m2",
}
OURS = {theirs: ours for ours, theirs in THEIRS.items()} | {"fp8": "float8_e5m2"}


def our_dtype(name: str) -> str:
    return OURS.get(name.lower(), name.lower())


def their_dtype(name: str) -> str:
    return THEIRS.get(name, name)

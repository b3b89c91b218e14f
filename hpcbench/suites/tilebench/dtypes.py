"""TileBench's names for dtypes."""

SHORT = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "float8_e4m3fn": "fp8_e4m3fn"}
SHORT |= {"float8_e5m2": "fp8_e5m2"}


def our_dtype(name: str) -> str:
    names = {short: long for long, short in SHORT.items()} | {"fp8": "float8_e5m2"}
    return names.get(name.lower(), name.lower())


def their_dtype(name: str) -> str:
    return SHORT.get(name, name)

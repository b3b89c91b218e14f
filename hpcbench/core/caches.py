"""Keeping other programs' caches out of the user's home, which on a cluster is small, slow and shared by all nodes."""

from pathlib import Path

# Each variable, and its place below a private folder. The user's own value is replaced too, as it may name the home.
CACHES = {
    "XDG_CACHE_HOME": "cache",  # torch's kernels, Hugging Face, fontconfig
    "TRITON_HOME": "triton",
    "TRITON_CACHE_DIR": "triton/cache",
    "TORCH_EXTENSIONS_DIR": "torch/extensions",
    "TORCHINDUCTOR_CACHE_DIR": "torch/inductor",
    "CUDA_CACHE_PATH": "cuda",
    "AMD_COMGR_CACHE_DIR": "comgr",
    "MIOPEN_USER_DB_PATH": "miopen/db",
    "MIOPEN_CUSTOM_CACHE_DIR": "miopen/cache",
}
# A model server gets a home of its own too. That holds SGLang's caches, and whatever an engine may add.
SERVER_CACHES = {
    "HOME": "home",
    "XDG_CONFIG_HOME": "home/.config",
    "XDG_DATA_HOME": "home/.local/share",
    "VLLM_CACHE_ROOT": "vllm",
    "VLLM_CONFIG_ROOT": "vllm/config",
    "FLASHINFER_WORKSPACE_BASE": "home",
    "AITER_JIT_DIR": "aiter",
}


def cache_variables(folder: Path, places: dict[str, str] = CACHES) -> dict[str, str]:
    """Return the environment variables that put these caches below `folder`."""
    return {name: str(folder / place) for name, place in places.items()}

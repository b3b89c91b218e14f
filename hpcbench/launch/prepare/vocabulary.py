"""The vocabulary of gpt-oss. It is not among the weights: openai-harmony downloads it when a server starts."""

import hashlib
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish

URL = "https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"
SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"  # it refuses any other
PATIENCE_S = 60


def fetch_vocabulary(path: Path) -> None:
    """Download the vocabulary to `path`, and check that it is the real one."""
    import httpx

    advice = f"Try again, or copy that file to {path}."
    try:
        content = httpx.get(URL, timeout=PATIENCE_S, follow_redirects=True).raise_for_status().content
    except httpx.HTTPError as error:
        reason = (str(error) or type(error).__name__).splitlines()[0]
        raise UserError(f"cannot fetch the vocabulary of gpt-oss from {URL}: {reason}. {advice}") from None
    if hashlib.sha256(content).hexdigest() != SHA256:
        raise UserError(f"{URL} gave something other than the vocabulary of gpt-oss. Is a proxy between? {advice}")
    publish(path, content.decode("ascii"))

"""Where a request goes, given a model's BASE_URL."""

import re
from urllib.parse import urlsplit

AZURE_DEPLOYMENT = re.compile(r"(?<=/openai)/deployments/[^/]+/?$")


def join_url(base_url: str, path: str) -> str:
    """Add a path such as /models to a base URL, before its query."""
    parts = urlsplit(base_url)
    return parts._replace(path=parts.path.rstrip("/") + path).geturl()


def without_deployment(base_url: str) -> str:
    """Drop Azure's deployment from a URL, for the routes that it serves directly below /openai."""
    parts = urlsplit(base_url)
    return parts._replace(path=AZURE_DEPLOYMENT.sub("", parts.path)).geturl()


def openai_headers(base_url: str, key: str) -> dict[str, str]:
    """Return the key's headers. Azure, known by /openai in its paths behind any gateway, reads `api-key`."""
    headers = {"Authorization": f"Bearer {key}"}
    if "openai" in urlsplit(base_url).path.split("/"):
        headers["api-key"] = key
    return headers

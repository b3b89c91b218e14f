"""Episodes' tokens. Each is the episode itself, signed with the job's token, so any judge of the job can read it."""

import base64
import hmac

from hpcbench.core.wire import Episode


def issue_token(episode: Episode, job_token: str) -> str:
    """Return the token with which an episode calls the judge."""
    payload = base64.urlsafe_b64encode(episode.model_dump_json().encode()).decode()
    return _signed(payload, job_token)


def read_token(token: str, job_token: str) -> Episode | None:
    """Return the episode that a token stands for, or None unless this job issued it."""
    payload = token.partition(".")[0]
    if not same_token(token, _signed(payload, job_token)):
        return None
    return Episode.model_validate_json(base64.urlsafe_b64decode(payload))


def same_token(given: str, expected: str) -> bool:
    """Compare two tokens in a time that does not show where they differ."""
    return hmac.compare_digest(given.encode(), expected.encode())


def _signed(payload: str, job_token: str) -> str:
    signature = hmac.digest(job_token.encode(), payload.encode(), "sha256")
    return f"{payload}.{signature.hex()}"

"""SASL credentials, in the form that kafka-python takes them."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from kafka.errors import SaslAuthenticationFailedError
from kafka.net.sasl.oauth import AbstractTokenProvider

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]


class Secret(str):
    """kafka-python logs its whole configuration at DEBUG level, so a password must hide itself."""

    def __repr__(self) -> str:
        return "'<hidden>'"


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Asks its source at every login, because tokens expire and are replaced."""

    def __init__(self, source: Callable[[], str] | Path) -> None:
        self._source = source

    def token(self) -> str:
        source = self._source
        try:
            # A decoding error's message would quote a byte of the secret.
            token = source.read_text("utf-8-sig", "replace") if isinstance(source, Path) else source()
        except Exception as error:
            raise SaslAuthenticationFailedError(f"cannot get an OAuth token: {error}") from error
        if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token := token.strip()):
            raise SaslAuthenticationFailedError("an OAuth token must be one word of ASCII text")
        return token

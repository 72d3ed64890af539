"""Who is calling: the App with its JWT, or its installation with a token."""

import functools
import secrets
import time

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from .routing import JWT, Refusal, not_found

LEVELS = {None: 0, "read": 1, "write": 2, "admin": 3}


@functools.cache
def _private_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def private_key_pem():
    return _private_key().private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )


class Authority:
    def __init__(self, github):
        self.github = github
        self.tokens = {}

    def issue_token(self, narrowed_to):
        """Expiry follows the real clock, which is the one clients compare it with."""
        for name, level in (narrowed_to or {}).items():
            if LEVELS[level] > LEVELS[self.github.permissions.get(name)]:
                raise Refusal(
                    422, "The permissions requested are not granted to this installation."
                )
        token, expires_at = f"ghs_{secrets.token_hex(24)}", int(time.time()) + 3600
        self.tokens[token] = expires_at, narrowed_to
        return token, expires_at

    def check_api(self, request, needs, repo):
        scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
        if JWT in needs:
            self._check_jwt(credential if scheme.lower() == "bearer" else "")
        elif credential:
            self._check_token(credential, needs, "read" if request.method == "GET" else "write")
            if repo and repo.parent and request.method != "GET":
                raise _not_accessible()  # the App is not installed on forks
        elif request.method != "GET" or not repo:
            raise Refusal(401, "Requires authentication")
        elif repo.private:
            raise not_found()

    def check_git(self, request, repo):
        # Like GitHub, turn down a bad token even where none was needed.
        if repo.private or "Authorization" in request.headers:
            given = request.authorization
            token = given.password if given and given.type == "basic" else None
            self._check_token(token, ["contents" if repo.private else "metadata"], "read")

    def _check_token(self, token, needs, level):
        expires_at, narrowed_to = self.tokens.get(token, (0, None))
        if expires_at < time.time():
            raise Refusal(401, "Bad credentials")
        granted = {"metadata": "read", **(narrowed_to or self.github.permissions)}
        if all(LEVELS[granted.get(name)] < LEVELS[level] for name in needs):
            raise _not_accessible()

    def _check_jwt(self, token):
        required = {"require": ["iss", "iat", "exp"]}
        try:
            claims = jwt.decode(token, _private_key().public_key(), ["RS256"], options=required)
        except jwt.InvalidTokenError as error:
            raise Refusal(401, f"A JSON web token could not be decoded: {error}") from error
        if str(claims["iss"]) != str(self.github.app_id):
            raise Refusal(401, "'Issuer' claim ('iss') is not this App's ID")
        if claims["exp"] > time.time() + 600:
            raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")


def _not_accessible():
    return Refusal(403, "Resource not accessible by integration")

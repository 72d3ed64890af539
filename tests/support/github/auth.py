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

    def issue_token(self, narrowed_to, installation):
        for name, level in (narrowed_to or {}).items():
            if LEVELS[level] > LEVELS[self.github.permissions.get(name)]:
                raise Refusal(
                    422, "The permissions requested are not granted to this installation."
                )
        token, expires_at = f"ghs_{secrets.token_hex(24)}", int(self._now()) + 3600
        self.tokens[token] = expires_at, narrowed_to, installation
        return token, expires_at

    def _now(self):
        return time.time() - self.github.skew_s

    def check_api(self, request, needs, repo):
        """Returns the caller's installation."""
        scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
        if JWT in needs:
            self._check_jwt(credential if scheme.lower() == "bearer" else "")
        elif credential:
            is_write = request.method != "GET" and request.path != "/graphql"
            installation = self._check_token(credential, needs, "write" if is_write else "read")
            self._check_limit(installation)
            # The App is not installed on forks.
            if repo and (repo.parent or self.github.installation_of(repo.owner) != installation):
                if repo.private:
                    raise not_found()
                if is_write:
                    raise _not_accessible()
            return installation
        elif request.method != "GET" or not repo:
            raise Refusal(401, "Requires authentication")
        elif repo.private:
            raise not_found()
        return None

    def _check_limit(self, installation):
        for owner, (until, headers) in self.github.limits.items():
            if self.github.installation_of(owner) == installation and time.time() < until:
                refusal = Refusal(403, "You have exceeded a secondary rate limit.")
                refusal.headers = headers
                raise refusal

    def check_git(self, request, repo):
        # Like GitHub, turn down a bad token even where none was needed.
        if repo.private or "Authorization" in request.headers:
            given = request.authorization
            token = given.password if given and given.type == "basic" else None
            self._check_token(token, ["contents" if repo.private else "metadata"], "read")

    def _check_token(self, token, needs, level):
        expires_at, narrowed_to, installation = self.tokens.get(token, (0, None, None))
        if not expires_at - 3600 + self.github.token_lag_s <= self._now() <= expires_at:
            raise Refusal(401, "Bad credentials")
        granted = {"metadata": "read", **(narrowed_to or self.github.permissions)}
        if all(LEVELS[granted.get(name)] < LEVELS[level] for name in needs):
            raise _not_accessible()
        return installation

    def _check_jwt(self, token):
        required = {"require": ["iss", "iat", "exp"], "verify_iat": False, "verify_exp": False}
        try:
            claims = jwt.decode(token, _private_key().public_key(), ["RS256"], options=required)
        except jwt.InvalidTokenError as error:
            raise Refusal(401, f"A JSON web token could not be decoded: {error}") from error
        if str(claims["iss"]) != str(self.github.app_id):
            raise Refusal(401, "'Issuer' claim ('iss') is not this App's ID")
        if claims["iat"] > self._now() or claims["exp"] < self._now():
            raise Refusal(401, "'Issued at' claim ('iat') must be in the past, and 'exp' ahead")
        if claims["exp"] > self._now() + 600:
            raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")


def _not_accessible():
    return Refusal(403, "Resource not accessible by integration")

"""Which certificate authorities the bot trusts: those of the system."""

import os
import re

from tools.common.errors import TemporaryError

# Debian's, Red Hat's and SUSE's. A Python from conda or uv does not know them.
_SYSTEM_LISTS = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
)
_VARIABLES = "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"


def trusted_authorities() -> str | None:
    """`requests` and boto3 would use a list of their own, which has no centre's authority."""
    paths = *filter(None, map(os.environ.get, _VARIABLES)), *_SYSTEM_LISTS
    return next(filter(os.path.exists, paths), None)


def certificate_error(server: str, error: BaseException) -> TemporaryError | None:
    """None if the connection failed for another reason."""
    found = re.search(r"certificate verify failed: ([^(]+)|hostname .* doesn't match", str(error))
    if found is None:
        return None
    return TemporaryError(
        f"The certificate of {server} is not trusted: {(found[1] or found[0]).strip(' .')}.",
        "An admin has to add its authority to the system's list, or name a list in "
        "`SSL_CERT_FILE`.",
    )

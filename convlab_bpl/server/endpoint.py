"""A server's listening address, public URL, accepted hosts and origins, and access token."""

import ipaddress
import os
import secrets
import socket
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, quote, urlsplit

from convlab_bpl.errors import InputError

TOKEN_VARIABLE = "CONVLAB_BPL_TOKEN"
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Endpoint(NamedTuple):
    """A server's address, its accepted host names, and the token that requests need, if any."""

    host: str
    port: int
    hostnames: frozenset[str]
    """The host names that a request may use, besides the server's addresses."""
    token: str | None
    public_url: SplitResult | None = None
    """The parsed `--name`. Its scheme is empty unless one was given."""

    @classmethod
    def from_options(
        cls, host: str, port: int, name: str | None = None, token_file: Path | None = None
    ) -> "Endpoint":
        """Build an endpoint. A non-loopback `host` or a public `name` requires a token.

        The token is that of CONVLAB_BPL_TOKEN, or else of `token_file`, or else is generated.
        """
        public_url = _parse_public_name(name) if name else None
        token, hostnames = os.environ.get(TOKEN_VARIABLE) or None, {"localhost", host}
        if public_url or not _is_loopback(host):
            token = token or _read_token(token_file) or secrets.token_urlsafe(24)
            hostnames |= {socket.gethostname(), (public_url and public_url.hostname) or host}
        return cls(host, port, frozenset(map(str.lower, hostnames)), token, public_url)

    def store_token(self, token_file: Path) -> None:
        """Write a generated token with mode 0600, so that links survive a restart."""
        if self.token and not os.environ.get(TOKEN_VARIABLE):
            try:
                token_file.touch(0o600)
                token_file.write_text(self.token)
            except OSError as error:
                raise InputError(f"cannot write {token_file}: {error.strerror}") from error

    def accepts_host(self, hostname: str) -> bool:
        """Return whether `hostname` is this server. Refusing other names stops DNS rebinding."""
        is_address = _parse_address(hostname) is not None
        return (
            hostname in self.hostnames
            or _is_loopback(hostname)
            or (is_address and bool(self.token))
        )

    def accepts_origin(self, origin: str, host_header: str) -> bool:
        """Return whether `origin` is this server. A proxy may have rewritten `host_header`."""
        scheme, _, authority = origin.partition("://")
        if authority == host_header:
            return True
        if not self.public_url or self.public_url.scheme not in ("", scheme):
            return False
        # Browsers omit the scheme's default port.
        return authority == self.public_url.netloc.removesuffix(f":{_DEFAULT_PORTS.get(scheme)}")

    def build_link(self, bound_port: int) -> str:
        """Return the URL for clients, with the token, of a server listening on `bound_port`."""
        if url := self.public_url:
            # Remote clients reach a loopback server through a proxy, whose port is not bound_port.
            is_direct = not (url.scheme or url.port or _is_loopback(self.host))
            authority = f"{url.netloc}:{bound_port}" if is_direct else url.netloc
            link = f"{url.scheme or 'http'}://{authority}{url.path.rstrip('/')}/"
        else:
            host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
            link = f"http://{_format_url_host(host)}:{bound_port}/"
        return f"{link}?token={quote(self.token)}" if self.token else link


def _parse_public_name(name: str) -> SplitResult:
    try:
        url = urlsplit(name if "://" in name else f"//{_format_url_host(name)}")
        has_host = url.hostname and url.port != 0 and url.netloc.isascii() and " " not in name
        has_extras = "@" in url.netloc or url.query or url.fragment
        if has_host and not has_extras and url.scheme in ("", *_DEFAULT_PORTS):
            return url._replace(netloc=url.netloc.lower())
    except ValueError:  # a malformed port or IPv6 address
        pass
    raise InputError(f"--name must be HOST, HOST:PORT or an http(s) URL, in ASCII, got {name!r}")


def _read_token(token_file: Path | None) -> str | None:
    try:
        return token_file.read_text().strip() if token_file and token_file.exists() else None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {token_file}: {error}") from error


def _format_url_host(host: str) -> str:
    return f"[{host}]" if isinstance(_parse_address(host), ipaddress.IPv6Address) else host


def _parse_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _parse_address(host)
    return address.is_loopback if address else host == "localhost"

"""The fleet page. Its files are joined into one document, so that only `/ui` has to be open."""

import base64
import functools
import hashlib
from dataclasses import dataclass
from importlib import resources
from string import Template

_STYLES = ("base.css", "map.css", "host.css", "explain.css", "projects.css")
# They share one scope, and each uses only those before it.
_SCRIPTS = (
    *("dom.js", "address.js", "api.js", "map.js", "fleet.js", "cpus.js", "reservations.js"),
    *("consumers.js", "host.js", "quotas.js", "requests.js", "plans.js", "explain.js", "main.js"),
)


@dataclass(frozen=True)
class Page:
    html: str
    content_security_policy: str


@functools.cache
def page() -> Page:
    style, script = _joined(*_STYLES), _joined(*_SCRIPTS)
    directives = (
        "default-src 'none'",
        f"script-src {_hash_source(script)}",
        f"style-src {_hash_source(style)}",
        "connect-src 'self'",
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
        # The browser then refuses to parse any string as markup.
        "require-trusted-types-for 'script'",
    )
    html = Template(_joined("page.html")).substitute(style=style, script=script)
    return Page(html, "; ".join(directives))


def _joined(*names: str) -> str:
    folder = resources.files(__name__)
    return "\n".join(folder.joinpath(name).read_text("utf-8") for name in names)


def _hash_source(text: str) -> str:
    """Return the Content-Security-Policy hash that allows this inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

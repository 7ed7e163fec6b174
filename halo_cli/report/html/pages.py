"""Render a template. Every value is escaped, and only HALO's own styles and scripts may take effect."""

import base64
import functools
import hashlib
import re
import textwrap
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from halo_cli.base import wording
from halo_cli.report import daily_text, sentences
from halo_cli.report.daily import DailyReport
from halo_cli.report.findings import findings
from halo_cli.report.html import marks
from halo_cli.report.html.excerpts import outlined
from halo_cli.report.tables import tables
from halo_cli.report.trim import trim_findings, trim_table
from halo_cli.results.model import Summary
from halo_plugin.language.text import valid_text
from halo_plugin.language.vocabulary import DAILY

_HERE = Path(__file__).parent
_CHANNEL = re.compile(r"\b([SMA])->([SMA])\b")


def daily_values(report: DailyReport) -> dict[str, Any]:
    return {"scope": DAILY, "report": report, "say": daily_text, "observed": marks.observed}


def notebook_table(summary: Summary) -> str:
    return render(
        "notebook.html",
        summary=summary,
        title=sentences.title(summary),
        design=sentences.design(summary),
        table=trim_table(summary, summary.trim) if summary.trim else tables(summary)[0],
        findings=[*trim_findings(summary), *findings(summary)],
    )


def load_run_page() -> None:
    """Compile the templates of a run's page, which takes longer than to fill them in."""
    for template in ("run.html", "base.html", "figures.html", "pairs.html"):
        _environment().get_template(template)


def render(template: str, /, **values: Any) -> str:
    return valid_text(_environment().get_template(template).render(values))


@functools.cache
def content_policy() -> str:
    """The Content-Security-Policy of every page. It rules out `style=` and `onclick=` attributes too."""

    def hashes(suffix: str) -> str:
        texts = [text for name, text in _assets().items() if name.endswith(suffix)]
        digests = [hashlib.sha256(text.encode()).digest() for text in texts]
        return " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)

    return (
        f"default-src 'none'; style-src {hashes('.css')}; script-src {hashes('.js')}; "
        "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'"
    )


def shown(text: str) -> str:
    """Make text safe for one line, and draw its channels with arrows, as in M→A."""
    return _CHANNEL.sub(r"\1→\2", wording.printable(text))


def _local_time(time: datetime | str) -> Markup:
    local = (datetime.fromisoformat(time) if isinstance(time, str) else time).astimezone()
    tag = Markup('<time datetime="{}" title="{}">{}</time>')
    return tag.format(local.isoformat(timespec="seconds"), f"{local:%H:%M:%S %Z}", f"{local:%Y-%m-%d %H:%M}")


def _wrapped(name: str, width: int) -> list[str]:
    """Break a name into lines for an SVG, which does not wrap text itself."""
    return textwrap.wrap(shown(name), width) or [""]


def _inline(name: str) -> Markup:
    tag = "style" if name.endswith(".css") else "script"
    return Markup(f"<{tag}>{_assets()[name]}</{tag}>")


@functools.cache
def _assets() -> dict[str, str]:
    files = sorted(path for path in (_HERE / "assets").iterdir() if path.suffix in (".css", ".js"))
    return {path.name: path.read_text(encoding="utf-8") for path in files}


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.globals.update(inline=_inline, content_policy=content_policy)
    environment.filters.update(
        shown=shown,
        outlined=outlined,
        local=_local_time,
        wrapped=_wrapped,
        counted=wording.count,
        signed=wording.signed,
        grouped="{:,}".format,
    )
    return environment

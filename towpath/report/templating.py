"""The templates, which the report and the review page share."""

import functools
import mimetypes
import shlex
from importlib.resources import files

import jinja2
from markupsafe import Markup

from towpath.contracts.base import digest
from towpath.contracts.durations import age
from towpath.contracts.error_codes import remedy_for
from towpath.contracts.money import cap_named_in, dollars
from towpath.contracts.text import counted, printable
from towpath.report import diffs, layout
from towpath.report.status import facts_of

_TONES = {
    **dict.fromkeys(("ok", "true", "false", "succeeded", "merged"), "good"),
    **dict.fromkeys(("skipped", "pending", "abandoned"), "idle"),
    **dict.fromkeys(("", "running", "waiting"), "busy"),
}

_JINJA = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_JINJA.globals |= {
    "anchor": lambda *names: f"a{digest(*names)[:10]}",
    "tone": lambda outcome: _TONES.get(outcome, "bad"),
    "remedy_for": remedy_for,
    "cap_named_in": cap_named_in,
    "counted": counted,
    "facts_of": facts_of,
    "layout": layout,
    "by_file": diffs.by_file,
    "media_type": lambda name: mimetypes.guess_type(name)[0] or "",
}
_JINJA.filters |= {"zip": zip, "age": age, "dollars": dollars, "shell": shlex.quote}


def warm_up() -> None:
    """Compile the templates now, so that the first page is no slower than the others."""
    for name in _JINJA.list_templates():
        _JINJA.get_template(name)


@functools.cache
def static_file(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def render_template(name: str, **values: object) -> str:
    """A page is a report, which stands alone, unless `values` has `live`."""
    return _JINJA.get_template(name).render({"live": None, "style": Markup(static_file("page.css"))} | values)

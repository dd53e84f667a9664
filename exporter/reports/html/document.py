"""A page as one file, with no script and nothing to fetch."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files
from string import Template

from exporter import __version__


def each(tag: str, texts: Iterable[str], attributes: str = "") -> str:
    return "".join(f"<{tag}{attributes and ' ' + attributes}>{escape(text)}</{tag}>" for text in texts)


def document(title: str, about: str, body: Iterable[str], footnotes: Iterable[str]) -> str:
    """Only `body` is markup."""
    return Template((files(__package__) / "document.html").read_text("utf-8")).substitute(
        title=escape(title),
        about=escape(about),
        body="\n".join(body),
        footnotes=each("li", footnotes),
        version=__version__,
    )

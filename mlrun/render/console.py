"""The console, headings and tables that every terminal view is made of.

A plain `str` is always safe to print or to put in a cell: it is never read as markup, and its control characters are
escaped. For colour use `styled`.
"""

import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TextIO

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from mlrun.render.terminal import is_lively, width_of
from mlrun.render.text import safe

# Prose is hard to read in lines longer than this.
_MOST_COLUMNS = 120


class SafeConsole(Console):
    def __init__(self, stream: TextIO) -> None:
        width = min(width_of(stream), _MOST_COLUMNS)
        super().__init__(file=stream, width=width, height=25, force_terminal=is_lively(stream), force_jupyter=False)

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(safe(text), **{**options, "markup": False, "emoji": False, "highlight": False})


def drawn(view: Callable[[Console, Any], None], result: Any, stream: TextIO) -> str:
    """What `view` prints for `result`, made to suit `stream`."""
    console = SafeConsole(stream)
    with console.capture() as capture:
        view(console, result)
    return "".join(f"{line.rstrip()}\n" for line in capture.get().strip("\n").split("\n"))


def styled(text: object, style: str) -> Text:
    return Text(safe(text), style)


def heading(console: Console, title: str, remark: str = "") -> None:
    console.print()
    console.print(Text.assemble(styled(title, "bold"), styled(f"  {remark}" if remark else "", "dim")))


def indented(console: Console, content: RenderableType, depth: int = 1) -> None:
    console.print(Padding(content, (0, 0, 0, 2 * depth), expand=False))


def table(*headers: str, numeric: Iterable[int] = ()) -> Table:
    """A table in the house style. The columns at the positions `numeric` are aligned right and never wrapped."""
    made = Table(box=None, pad_edge=False, header_style="dim", show_header=any(headers))
    right = set(numeric)
    for position, header in enumerate(headers):
        is_number = position in right
        made.add_column(header, justify="right" if is_number else "left", no_wrap=is_number, overflow="fold")
    return made


def pairs(console: Console, entries: Mapping[str, str]) -> None:
    """Short names down the left, and wrapped text beside each."""
    listed = table("", "")
    for name, text in entries.items():
        listed.add_row(styled(name, "dim"), text)
    indented(console, listed)


def show_rest(console: Console, count: int) -> None:
    if count > 0:
        indented(console, styled(f"{count:,} more in --json", "dim"))


def next_steps(console: Console, commands: Iterable[Iterable[str]]) -> None:
    """Commands, each as its words. They are quoted and never wrapped, so that they can be copied."""
    heading(console, "Next")
    for words in commands:
        console.print(styled(f"  {shlex.join(words)}", "cyan"), soft_wrap=True)

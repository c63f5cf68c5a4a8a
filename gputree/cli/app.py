"""The Typer application, and the means by which its commands share groups of options."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import gputree

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
# Each option's name, and its annotation for Typer.
Group = dict[str, Any]


def group(title: str, **options: tuple[Any, str, str]) -> Group:
    """Options under one heading of the help, each given as its type, placeholder and description."""
    return {
        name: Annotated[
            kind | None,
            typer.Option(metavar=shown or None, help=text, rich_help_panel=title, show_default=False),
        ]
        for name, (kind, shown, text) in options.items()
    }


class _GroupedHelp(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            title = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
            if record := parameter.get_help_record(ctx):
                sections[title].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def command(*groups: Group) -> Callable[[Callable[..., None]], None]:
    """Add a function as a command. Its `**options` receives those of the groups' options that were given."""
    shared = {name: annotation for each in groups for name, annotation in each.items()}

    def add(function: Callable[..., None]) -> None:
        def call(**values: Any) -> None:
            import_module("gputree.compilation").announcer.always = True
            unset = {name for name in shared if values[name] in (None, [])}
            function(**{name: value for name, value in values.items() if name not in unset})

        own = [
            each for each in inspect.signature(function).parameters.values() if each.kind != each.VAR_KEYWORD
        ]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in shared.items()
        ]
        call.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        call.__annotations__ = {each.name: each.annotation for each in own + added}
        app.command(function.__name__, cls=_GroupedHelp, help=inspect.getdoc(function))(call)

    return add


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"gputree {gputree.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Exact CART trees, as in R's rpart and adabag, on CPU threads or CUDA.

    \b
      gputree fit kyphosis.csv "Kyphosis ~ ." -o model.gputree
      gputree predict model.gputree new.csv --type prob

    Results go to stdout, and notes to stderr. Each command has its own --help.
    """

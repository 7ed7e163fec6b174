"""Find the sites and item fields in a case's own Python files, without running them."""

import ast
import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from halo_cli.case.items import FieldUse, fields_of_site
from halo_cli.case.mistakes import Mistakes
from halo_plugin.language.sites import SiteError, build_site
from halo_plugin.language.suggest import suggest
from halo_plugin.language.vocabulary import CHANNELS, STEPS, channel_named

_NOT_THE_CASES_OWN = {"upstream", "__pycache__", "node_modules", "site-packages"}
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass
class Code:
    # The channels and steps of each in-code site.
    sites: dict[str, list[str]] = field(default_factory=dict)
    # Channels and steps marked by sites whose names are computed at run time.
    unnamed: list[str] = field(default_factory=list)
    # False if some site's name could not be read, so a name that is not in `sites` may still be right.
    all_named: bool = True
    # The names that the code looks up in an item.
    fields: list[str] = field(default_factory=list)
    # The fields that its sites name as `item.FIELD`.
    withheld: list[FieldUse] = field(default_factory=list)
    has_placebo: bool = False

    @property
    def labels(self) -> frozenset[str]:
        """Every channel and step that the code marks."""
        return frozenset(self.unnamed).union(*self.sites.values())


def case_files(folder: Path) -> list[Path]:
    """List the case's own Python files: none of a virtual environment, `upstream` or a hidden folder."""
    found: list[Path] = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if _is_own(os.path.join(parent, name))]
        found += (Path(parent, name) for name in files if name.endswith(".py") and not name.startswith("."))
    return sorted(file for file in found if os.path.isfile(file))


def scan_code(folder: Path, entry: str, mistakes: Mistakes) -> Code:
    code = Code()
    entry_name = entry.rpartition(":")[2].rpartition(".")[2]
    for file in case_files(folder):
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(file.read_bytes())
        except (SyntaxError, ValueError, RecursionError, MemoryError, OSError):
            # The case may have a newer Python than HALO. If the file is broken, importing it will say so.
            code.all_named = False
            continue
        code.fields += _fields_read(tree, entry_name)
        for call, function in _site_calls(tree):
            _add_site(code, call, function, f"{file}:{call.lineno}", mistakes)
    return code


def _is_own(folder: str) -> bool:
    name = os.path.basename(folder)
    environment = any(os.path.exists(os.path.join(folder, sign)) for sign in ("pyvenv.cfg", "conda-meta"))
    return not (name.startswith(".") or name in _NOT_THE_CASES_OWN or environment)


def _text(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _fields_read(tree: ast.Module, entry: str) -> Iterator[str]:
    """Yield the NAME of each `item["NAME"]` and `item.get("NAME")`, whatever the entry calls its item."""
    nodes = list(ast.walk(tree))
    entries = [node for node in nodes if isinstance(node, _Function) and node.name == entry]
    items = {"item"} | {
        parameter.arg for node in entries for parameter in node.args.posonlyargs + node.args.args
    }
    for node in nodes:
        match node:
            case (
                ast.Subscript(value=ast.Name(id=variable), slice=key)
                | ast.Call(func=ast.Attribute(value=ast.Name(id=variable), attr="get"), args=[key, *_])
            ) if variable in items and (name := _text(key)):
                yield name


def _markers(tree: ast.Module) -> set[str]:
    """Return the names under which this file can call `halo_plugin.cross` and `halo_plugin.site`."""
    spellings = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported = [alias for alias in node.names if alias.name.startswith("halo_plugin")]
            modules = [alias.asname or "halo_plugin" for alias in imported]
            spellings |= {f"{module}.{name}" for module in modules for name in ("cross", "site")}
        elif isinstance(node, ast.ImportFrom) and node.module == "halo_plugin":
            spellings |= {
                alias.asname or alias.name for alias in node.names if alias.name in ("cross", "site")
            }
            if node.names[0].name == "*":
                spellings |= {"cross", "site"}
    return spellings


def _site_calls(tree: ast.Module) -> Iterator[tuple[ast.Call, str | None]]:
    """Yield each call that marks a site, in order, with the function that it is in or decorates."""
    markers = _markers(tree)
    stack: list[tuple[ast.AST, str | None]] = [(tree, None)] if markers else []
    while stack:
        node, function = stack.pop()
        match node:
            case ast.Call(func=ast.Name() | ast.Attribute(value=ast.Name())) if (
                ast.unparse(node.func) in markers
            ):
                yield node, function
            case ast.Call(func=ast.Call() as marker) if ast.unparse(marker.func) in markers:
                # site(...)(function) takes its name from a function that is only known at run time.
                function = None
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                function = node.name
            case ast.Lambda() | ast.ClassDef():
                function = None
        stack += ((child, function) for child in reversed(list(ast.iter_child_nodes(node))))


def _add_site(code: Code, call: ast.Call, function: str | None, where: str, mistakes: Mistakes) -> None:
    options = {keyword.arg: keyword.value for keyword in call.keywords}
    name = function
    # The key None stands for **keywords, which may hold a name.
    if "site" in options or None in options:
        name = _text(options.get("site"))
    label = _text(call.args[0] if call.args else options.get("label"))
    labels = [] if label is None else [channel_named(label) or label]
    if labels and labels[0] not in CHANNELS + STEPS:
        mistakes.add(where, f'"{label}" is not a channel or a step. {suggest(labels[0], CHANNELS + STEPS)}')
    if name is None:
        code.all_named = False
        code.unnamed += labels
        return
    code.sites.setdefault(name, []).extend(labels)
    withhold = None
    # An expression that is not a literal is only known at run time.
    with suppress(KeyError, ValueError, TypeError):
        withhold = ast.literal_eval(options["withhold"])
    code.has_placebo |= withhold == "other"
    code.withheld += fields_of_site(name, withhold, where)
    try:
        build_site(name, {"channel": CHANNELS[0], "withhold": withhold})
    except SiteError as error:
        advice = "" if error.keys else " Pass another name as site=."
        mistakes.add(where, f'site "{name}": {error}{advice}')

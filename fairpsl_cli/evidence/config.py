"""The runtime config of Java PSL 2.4, in JSON or YAML."""

from dataclasses import dataclass
from pathlib import Path

from fairpsl_cli import limits
from fairpsl_cli.documents import Node, read_document
from fairpsl_cli.errors import Location, Mistakes
from fairpsl_cli.evidence.catalog import Catalog, InlineRows, Kind, ListFile, Predicate, Role
from fairpsl_cli.evidence.declarations import declare, needs_java, set_arity, set_types
from fairpsl_cli.files import Text, read_text
from fairpsl_cli.journal import Journal

CONFIG_SUFFIXES = (".json", ".yaml", ".yml")
_PHASES = ("learn", "infer", "validation")
_ROLES = (Role.OBSERVED, Role.TARGET, Role.TRUTH)
_PREDICATE_KEYS = (
    *("name", "arity", "types", "force-open", "evaluations", "function", "type", "options"),
    *(role.value for role in _ROLES),
)
_INTEGER_IDS, _THROW = "runtime.db.intids", "pam.throw"


@dataclass(frozen=True)
class Config:
    rules: list[Text]
    catalog: Catalog
    skip_unlisted: bool


def read_config(path: Path, phase: str, journal: Journal) -> Config:
    """The rules and data of one phase, `infer` or `learn`."""
    fields = read_document(path, journal).fields(["rules", "predicates", "options", *_PHASES])
    extras = fields[phase].fields(["rules", "options"]) if phase in fields else {}
    rules: list[Text] = []
    options: dict[str, Node] = {}
    for section in (fields, extras):
        options |= section["options"].entries() if "options" in section else {}
        if "rules" in section:
            rules += _rule_texts(section["rules"], path.parent, journal)

    catalog, mistakes = Catalog(path.parent), Mistakes()
    if _INTEGER_IDS in options and options[_INTEGER_IDS].flag():
        catalog.default_kind = Kind.INTEGER
    splits = set(fields)
    for key, node in (fields["predicates"].entries() if "predicates" in fields else {}).items():
        with mistakes.collect():
            splits |= _read_predicate(declare(catalog, key, node.key), node, phase, path.parent)
    if not rules:
        mistakes.add("this config has no rules", Location(str(path)), "a manifest of data goes after --data")
    mistakes.raise_if_any()

    if ignored := sorted(options.keys() - {_INTEGER_IDS, _THROW}):
        journal.note(f"ignoring options that only Java PSL has: {', '.join(ignored)}", Location(str(path)))
    if phase == "infer" and "learn" in splits:
        message = "this config has a learn split; fairpsl is using the weights as written"
        journal.note(message, Location(str(path)), "fit them with `fairpsl learn`")
    return Config(rules, catalog, _THROW in options and not options[_THROW].flag())


def _rule_texts(node: Node, folder: Path, journal: Journal) -> list[Text]:
    if isinstance(node.value, str):
        return [read_text(folder / node.value, journal, limits.MODEL_BYTES, node.location)]
    return [item.source() for item in node.items()]


def _read_predicate(predicate: Predicate, node: Node, phase: str, folder: Path) -> set[str]:
    """Fills in the predicate, and returns the splits that have data."""
    fields = node.fields(_PREDICATE_KEYS)
    for key in ("function", "type"):
        if key in fields and fields[key].value not in (None, "StandardPredicate"):
            raise needs_java(predicate, fields[key])
    if "arity" in fields:
        set_arity(predicate, fields["arity"].count(), fields["arity"].location)
    if "types" in fields:
        set_types(predicate, fields["types"])
    predicate.is_open = "force-open" in fields and fields["force-open"].flag()
    used = set()
    for role in (role for role in _ROLES if role.value in fields):
        data = fields[role.value]
        splits = data.fields(["all", *_PHASES]) if isinstance(data.value, dict) else {"all": data}
        used |= {split for split, entries in splits.items() if entries.items()}
        entries = [entry for split in ("all", phase) if split in splits for entry in splits[split].items()]
        predicate.is_open |= role is Role.TARGET and bool(entries)
        for entry in entries:
            if not isinstance(entry.value, list):
                predicate.add(role, ListFile(folder / entry.text(), entry.location))
        if inline := tuple(entry for entry in entries if isinstance(entry.value, list)):
            predicate.add(role, InlineRows(inline))
    return used

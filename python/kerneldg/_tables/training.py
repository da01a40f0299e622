"""Labelled files as one table of features, labels and domains."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._base import Array
from .._base.checks import warn
from .._base.mistakes import gap_names, warn_if_row_ids
from .._base.text import NameIndex, counted, listed
from .._estimators.preprocessing import screening
from .chunks import ReadOptions
from .columns import find_columns
from .fcs import panel
from .features import joined, read_features
from .files import domain_names, list_files
from .h5ad import are_h5ad
from .id_columns import id_columns
from .label_table import has_column, join, read_label_table
from .limits import MOST_CLASSES, MOST_DOMAINS, TableError, TableNote, check_limit
from .missing_option import with_column_names
from .single_cells import read_genes
from .values import Values, texts
from .whole_file import WholeFile

# Fewer distinct labels than this may be classes even if most have one row.
_FEW_CLASSES = 20


@dataclass(frozen=True)
class Roles:
    """What the user said about the columns, each by name or position."""

    label: str
    domain: str | None = None  # None makes each file a domain
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    weight: str | None = None
    continuous: bool = False  # whether the label is an amount
    labels: tuple[Path, ...] = ()  # tables that hold the label: one for all the files, or for each
    id: str | None = None  # the column that joins them to the data
    subject: str | None = None
    features: tuple[str, ...] = ()  # columns to take as they are

    @property
    def required(self) -> list[str]:
        """The columns that every file must have."""
        return [self.label, *filter(None, [self.domain, self.weight, self.subject])]


@dataclass(frozen=True, eq=False)
class Dataset:
    """A training table. groups is text, and y text or floats.

    X is a DataFrame of floats and text or, from h5ad files, a matrix of `columns`.
    """

    X: Any
    y: Array
    groups: Array
    label: str
    domain: str | None
    columns: list[str]  # those of the first file in its order, without vectors beside a matrix
    named: bool
    files: list[Path]
    missing: tuple[str, ...] = ()  # as in ReadOptions, with columns by name
    weight: str | None = None
    weights: Array | None = None
    markers: dict[str, str] = field(default_factory=dict)  # of the first file's channels
    cells: Array | None = None  # the rows' names, in h5ad files
    subjects: Array | None = None  # the text of --subject; empty where it is missing
    ids: dict[str, Array] = field(default_factory=dict)  # other columns that may name subjects
    categorical: Sequence[str] = ()  # those of Roles, as X names them
    features: Sequence[str] = ()

    @property
    def continuous(self) -> bool:
        return bool(self.y.dtype.kind == "f")

    def describe(self) -> str:
        classes = "" if self.continuous else f"{len(set(self.y)):,} classes and "
        return (
            f"{counted(len(self.y), 'row')} of {counted(self.X.shape[1], 'column')}, in "
            f"{classes}{counted(len(set(self.groups)), 'domain')}"
        )


class _Column(NamedTuple):
    file: WholeFile
    j: int

    @property
    def name(self) -> str:
        return self.file.head.names[self.j]


class _Rows:
    """A file of data, and where its label, domain and weight are: there, or in `beside`."""

    def __init__(self, file: WholeFile, beside: WholeFile | None, roles: Roles) -> None:
        self.file, self.beside = file, beside
        self.label = self._find(roles.label)
        self.domain = None if roles.domain is None else self._find(roles.domain)
        self.weight = None if roles.weight is None else self._find(roles.weight)
        self.subject = None if roles.subject is None else self._find(roles.subject)
        if self.subject is not None and self.subject in (self.label, self.weight):
            raise TableError("--subject names the column of --label or --weight.")
        if self.label == self.domain:
            raise TableError("--label and --domain name the same column.")
        if self.weight is not None and self.weight in (self.label, self.domain):
            raise TableError("--weight names the column of --label or --domain.")

    def _find(self, name: str) -> _Column:
        if self.beside is None or not has_column(self.beside, name):
            found = _Column(self.file, find_columns(self.file.head, [name])[0])
            self.file.taken.add(found.j)
            return found
        found = _Column(self.beside, find_columns(self.beside.head, [name])[0])
        if self.beside.head.named:  # a copy among the features would give the answer away
            self.file.taken.update(NameIndex(self.file.head.names).matches(found.name))
        return found

    def names(self) -> tuple[str, str | None, str | None]:
        """What the label, domain and weight are called. A position would name one of the data's."""

        def name(column: _Column, role: str) -> str:
            return column.name if column.file is self.file or column.file.head.named else role

        return (
            name(self.label, "label"),
            None if self.domain is None else name(self.domain, "domain"),
            None if self.weight is None else name(self.weight, "weight"),
        )

    def keep(self, keep: Array, why: str) -> None:
        self.file.report_left_out(keep, why)
        self.file.keep_rows(keep)
        if self.beside is not None:
            self.beside.keep_rows(keep)

    def targets(self, site: str, *, continuous: bool) -> tuple[Array, Array, Array]:
        """The labels, domains and weights. Rows that lack one are taken out of the file."""
        file, j = self.label
        y = file.numbers(j, ", or leave out --task regression") if continuous else file.text(j)
        ids = np.full(len(y), site, object)
        if self.domain is not None:
            ids = self.domain.file.text(self.domain.j)
        keep = (~np.isnan(y) if continuous else y != "") & (ids != "")
        self.keep(keep, "no label" if (ids != "").all() else "no label or no domain")
        y, ids = y[keep], ids[keep]
        if self.weight is None:
            return y, ids, np.ones(len(y))
        weights = self.weight.file.weights(self.weight.j)
        self.keep(keep := weights > 0, "a weight of 0")
        return y[keep], ids[keep], weights[keep]


def _is_label(part: _Rows, name: str) -> bool:
    file, j = part.label
    with suppress(ValueError):
        return find_columns(file.head, [name]) == [j]
    return False


def _targets(
    parts: Sequence[_Rows], sites: Sequence[str], roles: Roles, *, screened: bool
) -> tuple[Array, Array, Array]:
    """All the files' labels, domains and weights, less the rows whose label is a missing one."""
    pairs = zip(parts, sites, strict=True)
    targets = [part.targets(site, continuous=roles.continuous) for part, site in pairs]
    labels, groups, weights = zip(*targets, strict=True)
    y = np.concatenate(labels) if roles.continuous else joined(labels)
    ids = np.concatenate(groups) if roles.domain is None else joined(groups)
    keep = ~screening.unlabelled(y, parts[0].names()[0]) if screened else np.ones(len(y), bool)
    ends = np.cumsum([len(own) for own in labels])
    for part, own in zip(parts, np.split(keep, ends[:-1]), strict=True):
        part.keep(own, "no label")
    if screened and not roles.continuous:
        y[keep] = screening.respelled(y[keep], "classes")
    return y[keep], screening.respelled(ids[keep], "domains"), np.concatenate(weights)[keep]


def _check_classes(y: Array, label: str) -> None:
    classes = sorted(set(y))
    if len(classes) < 2 or len(classes) > max(_FEW_CLASSES, len(y) / 2):
        raise TableError(
            f"Column {label!r} has {counted(len(classes), 'distinct value')} in "
            f"{counted(len(y), 'row')}. --label needs a column of two or more classes, not a "
            "measurement or an id. To predict an amount, pass --task regression."
        )
    check_limit(len(classes), MOST_CLASSES, "classes", f"Column {label!r}")


def _check_amounts(y: Array, label: str) -> None:
    if not np.ptp(y):
        raise TableError(
            f"Column {label!r} is {y[0]:g} in every row, so there is nothing to learn."
        )


def _read_files(
    paths: Sequence[Path], required: list[str], options: ReadOptions
) -> list[WholeFile]:
    files: list[WholeFile] = []
    held = 0
    for path in paths:
        files.append(WholeFile(path, required, options, held))
        held += files[-1].size
    names = dict.fromkeys(name for file in files if file.head.sparse for name in file.head.names)
    for i, file in enumerate(files):
        if file.head.sparse and len(file.head.names) < len(names):
            held -= file.size
            files[i] = WholeFile(file.path, required, replace(options, expected=(*names,)), held)
            held += files[i].size
    return files


def read_training(paths: Sequence[Path], roles: Roles, options: ReadOptions) -> Dataset:
    """Read one table with a domain column, or one file for each domain."""
    paths = list_files(paths)
    are_cells = are_h5ad(paths, options)
    sites = domain_names(paths) if roles.domain is None else [""] * len(paths)
    tables = [read_label_table(path, roles.required, options) for path in list_files(roles.labels)]
    own = [name for name in roles.required if not (tables and has_column(tables[0], name))]
    files = _read_files(paths, own, options)
    if roles.domain is None and len(files) == 1 and not files[0].head.markers:
        roles = replace(roles, domain=files[0].head.site)
        if roles.domain is None and roles.subject is None:
            remedy = (
                "Name the column of sites with --domain, or give one file for each site. With one "
                "site, name the column of subjects with --subject."
            )
            if not are_cells:
                raise TableError(remedy)
            warn(f"{paths[0]} is taken as one site. {remedy}")
    missing = with_column_names(options.missing, [file.head for file in (*files, *tables)])
    for file in (*files, *tables):
        file.values = Values(options.decimal, missing, file.head.names)
    head = files[0].head
    if not head.named and not head.aside and options.header is None:
        warn(
            f"No header found, so the columns are named column1 to column{len(head.names)}. If "
            "the first row holds names, pass --header.",
            TableNote,
        )
    beside = join(files, tables, roles.required, roles.id) if tables else [None] * len(files)
    parts = [_Rows(file, table, roles) for file, table in zip(files, beside, strict=True)]
    # To name the label in --categorical or --feature is to say that it is meant as written.
    categorical, features = (
        [name for name in names if not _is_label(parts[0], name)]
        for names in (roles.categorical, roles.features)
    )
    screened = len(categorical) + len(features) == len(roles.categorical) + len(roles.features)
    y, ids, weights = _targets(parts, sites, roles, screened=screened)
    label, domain, weight = parts[0].names()
    (_check_amounts if roles.continuous else _check_classes)(y, label)
    domains = sorted(set(ids))
    check_limit(len(domains), MOST_DOMAINS, "domains", f"Column {domain!r}")
    if screened and not roles.continuous:
        screening.refuse_false_classes(y, ids, label)
    if gaps := gap_names(domains):  # NA may be North America
        warn(
            f"The domains include {listed(gaps)}, kept as a name. If it marks a gap, pass "
            f"--missing={gaps[0]!r}."
        )
    warn_if_row_ids(pd.factorize(ids)[0])
    columns = [name for name in head.names if name not in head.aside]
    people = [part.subject.file.text(part.subject.j) for part in parts if part.subject]
    subjects, id_like = (np.concatenate(people), {}) if people else (None, id_columns(files))
    cells = None
    if are_cells:
        X, columns = read_genes(files, roles.drop, categorical, options)
        cells = np.concatenate([texts(part.columns[0]) for file in files for part in file.chunks])
    else:
        X, categorical, features = read_features(files, roles.drop, categorical, features)
        if options.use_time:
            features += [name for name in X.columns if name.lower() in ("time", "hdr-t")]
        X = screening.screen_features(X, y, ids, label, features, categorical)
    data = Dataset(X, y, ids, label, domain, columns, head.named, paths, missing)
    data = replace(data, markers=panel(head), cells=cells, subjects=subjects, ids=id_like)
    data = replace(data, categorical=categorical, features=features)
    return data if weight is None else replace(data, weight=weight, weights=weights)

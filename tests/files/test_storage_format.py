"""Files are as docs/file-format.md says."""

import hashlib
import json
import re
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import kerneldg as kdg
from kerneldg._files import estimators  # noqa: F401 - it adds the kinds of the fit state
from kerneldg._model import schema
from stored_models import STORED, fitted, training

PAGE = (Path(__file__).parents[2] / "docs" / "file-format.md").read_text(encoding="utf-8")
FIELDS = {kind: fields for role in schema.ALL for kind, (_, fields) in role.kinds.items()}


@pytest.mark.parametrize("kind", FIELDS)
def test_the_page_gives_each_kind_with_its_fields_and_their_types(kind):
    fields = ", ".join(f"`{name}: {of}`" for name, of in FIELDS[kind].items())
    start = f"| `{kind}` | {fields or 'none'} | "
    found = sum(line.startswith(start) for line in PAGE.splitlines())
    assert found == 1, f"One row must start with: {start}"


def test_the_page_gives_no_other_kind_and_no_two_share_a_name():
    listed = re.findall(r"^\| `(\w+)` \| (?:`\w+: |none \|)", PAGE, re.MULTILINE)
    assert sorted(listed) == sorted(kind for role in schema.ALL for kind in role.kinds)


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def sums_of(entries):
    """As sha256sum prints them."""
    others = {name: data for name, data in entries.items() if name != "SHA256SUMS"}
    return "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in others.items())


def written(path, entries, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return path


GOOD = STORED / "v2" / "mda.kdg"


def intact(path, change):
    """A file with another header, and the checksums to match."""
    entries = entries_of(GOOD)
    header = json.loads(entries["model.json"])
    change(header)
    entries["model.json"] = json.dumps(header, indent=1).encode()
    return written(path, entries | {"SHA256SUMS": sums_of(entries)})


def test_checksums_are_those_of_the_stored_bytes(tmp_path):
    kdg.save(fitted("table"), tmp_path / "m.kdg")
    entries = entries_of(tmp_path / "m.kdg")
    assert entries["SHA256SUMS"].decode() == sums_of(entries)
    for name in entries.keys() - {"SHA256SUMS"}:
        # The space leaves the JSON and the arrays meaning what they did.
        changed = written(tmp_path / "changed.kdg", entries | {name: entries[name] + b" "})
        with pytest.raises(ValueError, match=f"damaged .the checksum of {name} "):
            kdg.load(changed)


def test_another_writer_may_lay_the_header_out_differently_and_omit_or_add_nulls(tmp_path):
    def change(header):
        del header["stages"][0]["columns"]
        header["stages"][0]["head"]["later"] = None

    X = training("mda")[0]
    loaded = kdg.load(intact(tmp_path / "m.kdg", change))
    assert_array_equal(loaded.predict_proba(X), kdg.load(GOOD).predict_proba(X))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda h: h.update(format_version=4, written_by="9.0"), "version 4, from kerneldg 9.0"),
        (lambda h: h["stages"][0]["head"].update(kind="later"), "head of the kind 'later'"),
        (lambda h: h["stages"][0]["steps"].append({"kind": "later"}), "step of the kind 'later'"),
        (lambda h: h["stages"][0]["steps"][0]["kernel"].update(later=0), "field 'later'"),
        (lambda h: h["estimator"]["fit_state"].update(kind="later"), "state of the kind 'later'"),
        (lambda h: h["estimator"].update({"class": "Later"}), "estimator 'Later'"),
        (lambda h: h["estimator"]["parameters"].update(later=1), "parameter 'later' of MDA"),
    ],
)
def test_what_a_later_release_adds_asks_for_an_upgrade(change, named, tmp_path):
    with pytest.raises(ValueError, match=f"{named}.*upgrade it") as error:
        kdg.load(intact(tmp_path / "m.kdg", change))
    assert "damaged" not in str(error.value)


def test_a_later_version_may_change_all_but_two_keys(tmp_path):
    entries = {"model.json": '{"format": "kerneldg model", "format_version": 4}', "rest": "?" * 999}
    with pytest.raises(ValueError, match=r"has format version 4.*upgrade it"):
        kdg.load(written(tmp_path / "m.kdg", entries, zipfile.ZIP_DEFLATED))


@pytest.mark.parametrize(
    "change",
    [
        lambda head: head.update(bias=head["weights"]),
        lambda head: head.update(weights="text"),
        lambda head: head.pop("bias"),
    ],
)
def test_a_field_of_the_wrong_type_is_refused_on_loading(change, tmp_path):
    path = intact(tmp_path / "m.kdg", lambda header: change(header["stages"][0]["head"]))
    with pytest.raises(ValueError, match="damaged"):
        kdg.load(path)

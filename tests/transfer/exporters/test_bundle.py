"""Bundles, which carry sessions between homes."""

import hashlib
import io
import json
import tarfile

import pytest

from namzu_store import DamagedDataError, transfer
from tests.logs import new_id
from tests.support import chat, files_of, run


@pytest.mark.slow
def test_a_bundle_moves_sessions_byte_for_byte_and_only_ever_adds(
    store, home, nasty_family, tmp_path
):
    other = tmp_path / "other"

    def bring_over():
        run(home, "export", nasty_family, "--format", "bundle", "-o", "b.tgz")
        report = json.loads(run(other, "import", "bundle", "b.tgz", "--json").stdout)
        return report["added"], report["updated"], report["unchanged"], len(report["unreadable"])

    assert bring_over() == (2, 0, 0, 0)
    (home / "identity.json").unlink()  # a home's own, and in no bundle
    assert {k.replace(str(other), str(home)): v for k, v in files_of(other).items()} == files_of(
        home
    )
    with store.resume(nasty_family) as session:
        session.add_message("more")
    assert bring_over() == (0, 1, 1, 0)
    run(other, "rename", nasty_family, "there"), run(home, "rename", nasty_family, "here")
    assert bring_over() == (0, 0, 1, 1) and "there" in run(other, "ls").stdout


def test_a_bundle_of_all_says_how_many_cold_sessions_it_leaves_out(store, home):
    export = "export", "--format", "bundle", "-o", "all.tgz"
    _, *cold = (chat(store) for _ in range(3))
    assert "warning" not in run(home, *export).stderr
    for id in cold:
        store.archive.put(id, "cold")
    warning, wrote = run(home, *export).stderr.splitlines()
    assert warning.startswith("warning: ") and "2 sessions in cold storage; restore" in warning
    assert wrote == "Wrote 1 session to all.tgz"


def crafted(path, name, kind=tarfile.REGTYPE, data=b"x", listed=b"x"):
    manifest = json.dumps({"v": 1, "files": {name: hashlib.sha256(listed).hexdigest()}}).encode()
    with tarfile.open(path, "w:gz") as archive:
        for member, content, type in (
            (name, data, kind),
            ("manifest.json", manifest, tarfile.REGTYPE),
        ):
            info = tarfile.TarInfo(member)
            info.type, info.linkname, info.size = (
                type,
                "/tmp",
                len(content) * (type == tarfile.REGTYPE),
            )
            archive.addfile(info, io.BytesIO(content))


ID = new_id()


@pytest.mark.parametrize(
    "how",
    [{"name": "../out"}, {"name": "/tmp/out"}, {"name": f"projects/p/{ID}/../../../../out"},
     {"name": f"projects/../{ID}.jsonl"}, {"name": "index.sqlite"},
     {"name": f"projects/p/{ID}/link", "kind": tarfile.SYMTYPE},
     {"name": f"projects/p/{ID}.jsonl", "listed": b"y"}],
)  # fmt: skip
def test_a_bad_bundle_writes_nothing_anywhere(store, tmp_path, how):
    crafted("bad.tgz", **how)
    before = files_of(tmp_path)
    with pytest.raises(DamagedDataError, match=r"bad\.tgz"):
        transfer.import_history(store, "bundle", "bad.tgz")
    assert files_of(tmp_path) == before

"""The compile cache's limit, and the command that shows and clears it."""

import json
import os
import subprocess
import time

import pytest

import headrace

DIGITS = "0123456789abcdef" * 2


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("HEADRACE_CACHE_LIMIT", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def state(command, folder):
    return lambda *flags: json.loads(command("cache", *flags, "--json").stdout)


@pytest.fixture
def use(spiral, folder):
    """Needs the code for a batch size, and returns the variants that this adds to the cache."""

    def use(rows, **options):
        before = set(folder.glob("*.variant"))
        headrace.load(spiral.model, **options).prepare(points=(rows, 2))
        return set(folder.glob("*.variant")) - before

    return use


def make_old(path, hours):
    then = time.time() - 3600 * hours
    os.utime(path, (then, then))


def test_the_command_counts_the_entries(command, state, use, folder):
    empty = {"folder": str(folder), "entries": 0, "bytes": 0, "limit": 10**9, "untrusted": None}
    assert state() == empty
    assert not folder.exists()
    entries = use(1) | use(2) | set(folder.glob("*.text"))
    assert state()["entries"] == 3
    assert state()["bytes"] == sum(entry.stat().st_size for entry in entries)
    assert str(folder) in command("cache").stdout


def test_the_least_recently_used_entry_goes(use, folder):
    (first,), (second,) = use(3), use(4)
    make_old(first, 3)
    make_old(second, 2)
    assert not use(3)
    room = int(2.5 * max(first.stat().st_size, second.stat().st_size))
    (description,) = folder.glob("*.text")
    room += description.stat().st_size
    (third,) = use(5, cache_limit=room)
    assert set(folder.iterdir()) == {first, third, description}


def test_only_options_that_change_the_code_change_the_key(use, folder, tmp_path):
    assert use(2)
    same = [
        {"threads": 1},
        {"threads": 3},
        {"timeout": 100},
        {"device": "cpu"},
        {"map_files": True},
        {"limits": {"memory": "1GB"}},
        {"checkpoint_dir": tmp_path, "files_dir": tmp_path},
        {"cache_dir": folder, "cache_limit": "2GB"},
        {"dump_ir": tmp_path / "ir"},
    ]
    assert [options for options in same if use(2, **options)] == []

    mesh = {"mesh": "batch=2"}
    different = [
        {"oplist": "MatMul"},
        {"min_cluster_size": 1000},
        {"mutable": "hidden1/kernel"},
        {"limits": {"rank": 8}},
        mesh,
        {**mesh, "layouts": {"points": "batch,unsharded"}},
        {**mesh, "layouts": {"hidden1/kernel": "unsharded,batch"}},
        {**mesh, "disable_optimization": "hoist"},
        {**mesh, "narrow_group": 2},
    ]
    assert [options for options in different if not use(2, **options)] == []


def test_an_entry_that_cannot_fit_does_not_push_out_others(use, folder):
    folder.mkdir()
    small = folder / f"{DIGITS}.variant"
    small.write_bytes(b"x" * 100)
    make_old(small, 1)
    assert not use(1, cache_limit="1kB")
    assert small.exists()


def test_the_environment_sets_the_limit_unless_an_option_does(use, state, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE_LIMIT", "0")
    assert state()["limit"] == 0
    assert not use(1)
    assert use(1, cache_limit="1GB")


@pytest.mark.parametrize(
    "text, size",
    [("1500", 1500), ("7B", 7), ("1.5 kB", 1500), ("2K", 2000), ("500MB", 5e8), ("2G", 2e9)],
)
def test_sizes(state, text, size):
    assert state("--cache-limit", text)["limit"] == size


@pytest.mark.parametrize("text", ["MB", "-1", "1X", "1GiB", "nan", "inf", "1e30", "1GB2"])
def test_a_bad_size_is_refused(command, folder, monkeypatch, text):
    assert f"'{text}'" in command("cache", f"--cache-limit={text}", status=1).stderr
    monkeypatch.setenv("HEADRACE_CACHE_LIMIT", text)
    assert "HEADRACE_CACHE_LIMIT" in command("cache", status=1).stderr


@pytest.mark.parametrize("how", ["clear", "limit"])
def test_only_entries_are_ever_removed(state, use, folder, tmp_path, how):
    use(1)
    names = ["notes.txt", "my.variant", f"{DIGITS}.variant.bak", f"{DIGITS}0.variant", DIGITS]
    names += [f"{DIGITS}.variant..partial", f"{DIGITS}.1a.partial", f"{DIGITS.upper()}.variant"]
    inner = folder / f"{'1' * 32}.variant"
    inner.mkdir()
    others = [*(folder / name for name in names), inner / f"{DIGITS}.variant", tmp_path / "target"]
    for path in others:
        path.write_text("mine")
        make_old(path, 100)
    link = folder / f"{'2' * 32}.variant"
    link.symlink_to(tmp_path / "target")

    if how == "clear":
        assert state("--clear")["entries"] == 0
    else:
        use(2, cache_limit=0)
    assert set(folder.iterdir()) == {*others[:-2], inner, link}
    assert all(path.read_text() == "mine" for path in others)


def test_clearing_a_cache_that_is_off_touches_nothing(state, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / f"{DIGITS}.variant").write_text("mine")
    assert state("--clear", "--cache-dir", "")["folder"] is None
    assert state("--cache-dir=", "--clear")["folder"] is None
    assert (tmp_path / f"{DIGITS}.variant").exists()


@pytest.mark.parametrize("mode", [0o777, 0o1777, 0o757])
@pytest.mark.parametrize("part", ["entry", "folder", "parent"])
def test_what_others_can_write_is_not_trusted(part, mode, command, state, use, folder):
    (entry,) = use(1)
    path = {"entry": entry, "folder": folder, "parent": folder.parent}[part]
    path.chmod(mode)
    make_old(entry, 2)
    before = entry.stat()
    added = use(1) | use(2)
    after = entry.stat()
    is_read = after.st_ino == before.st_ino and after.st_mtime > before.st_mtime
    # Others cannot swap what is ours in a sticky parent.
    is_safe = part == "parent" and mode == 0o1777
    assert is_read == is_safe
    if is_safe or part == "entry":
        assert len(added) == 1 and state()["untrusted"] is None
    else:
        assert not added and state()["untrusted"] == f"other users can write '{path}'"
        assert "It is not used, since other users" in command("cache").stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_another_user_or_a_shared_group_is_not_trusted(state, use, folder):
    folder.mkdir()
    os.chown(folder, 4321, 4321)
    assert not use(1) and state()["untrusted"] == f"'{folder}' belongs to user 4321"
    os.chown(folder, 0, 4321)
    folder.chmod(0o770)
    assert not use(1)
    folder.chmod(0o750)
    assert use(1)


def test_a_link_is_judged_by_where_it_leads(use, folder, tmp_path):
    (tmp_path / "open" / "real").mkdir(parents=True, mode=0o700)
    folder.symlink_to(tmp_path / "open" / "real")
    (tmp_path / "open").chmod(0o777)
    assert not use(1)
    (tmp_path / "open").chmod(0o755)
    assert use(1)


def test_a_new_cache_is_private_whatever_the_umask(spiral, tmp_path):
    earlier = os.umask(0)
    try:
        headrace.load(spiral.model, cache_dir=f"{tmp_path}/a/b/").prepare(points=(1, 2))
    finally:
        os.umask(earlier)
    made = [tmp_path / "a", *(tmp_path / "a").rglob("*")]
    assert [path.stat().st_mode & 0o022 for path in made] == [0, 0, 0, 0]


def test_what_a_killed_writer_left_goes_in_time(use, folder):
    folder.mkdir()
    left, growing = (folder / f"{DIGITS}.variant.{number}.partial" for number in ("1a", "2b"))
    for path in (left, growing):
        path.write_text("part")
    make_old(left, 2)
    use(1, cache_limit=0)
    assert set(folder.iterdir()) == {growing}


def test_processes_share_a_cache_that_is_too_small(build_dir, spiral, state, use):
    (entry,) = use(len(spiral.points))
    limit = int(2.5 * entry.stat().st_size)
    program, small = build_dir / "bin" / "headrace", f"--cache-limit={limit}"
    check = [program, "verify", spiral.model, "--inputs", spiral.inputs, small]
    lines = []
    for rows in range(1, 5):
        lines.append([program, "run", spiral.model, "--shape", f"points={rows}x2", small])
        lines += [[*check, "--expected", spiral.expected], [program, "cache", "--clear"]]
    children = [subprocess.Popen(line, stdout=subprocess.DEVNULL) for line in lines]
    assert [child.wait() for child in children] == [0] * len(lines)
    assert state()["bytes"] <= limit


def test_the_code_does_not_depend_on_the_threads_that_compile_it(spiral, tmp_path):
    """The ranks of a job compare their code, and one may have found its own in the cache."""
    for threads in 1, 2:
        headrace.load(spiral.model, threads=threads, cache_dir="").compile(tmp_path / f"{threads}")
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()

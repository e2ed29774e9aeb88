"""The cache that machines share, against nginx on a loopback port."""

import shutil
import socket
import subprocess

import pytest
from support.compilers import bare_project, build, wait_until
from support.launcher import BARE, BARE_KERNEL, TWO, assert_as_plain, counts, hooked
from support.paths import CLI
from support.programs import run
from support.real_hip import require

TOKEN = "s3cret-token"
COMMAND = [*BARE, *TWO, "-c", "k.hip"]
CONFIG = """\
daemon off;
master_process off;
pid {home}/pid;
error_log {home}/errors;
events {{}}
http {{
  access_log {home}/log;
  client_body_temp_path {home}/t; proxy_temp_path {home}/t; fastcgi_temp_path {home}/t;
  uwsgi_temp_path {home}/t; scgi_temp_path {home}/t;
  server {{
    listen 127.0.0.1:{port};
    root {home};
    client_max_body_size 0;
    location /cache/ {{
      if ($http_authorization != "Bearer {token}") {{ return 401; }}
      dav_methods PUT;
    }}
    location /no-put/ {{ alias {home}/cache/; }}
    location /slow/ {{ limit_rate 1; alias {home}/cache/; }}
    location /broken/ {{ return 500; }}
    location /page/ {{ return 200 "<html>Please sign in</html>"; }}
    location /moved/ {{ return 302 /cache/; }}
  }}
}}
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, aot):
        self.aot, self.home, self.port = aot, aot.folder / "nginx", free_port()
        (self.home / "cache").mkdir(parents=True)
        aot.write("nginx/conf", CONFIG.format(home=self.home, port=self.port, token=TOKEN))

    def env(self, path="cache", **more):
        """For a machine that has never built anything."""
        shutil.rmtree(self.aot.folder / ".home", ignore_errors=True)
        url = f"http://127.0.0.1:{self.port}/{path}/"
        settings = {"CACHE": url, "TOKEN": TOKEN} | more
        return {f"AITER_AOT_REMOTE_{name}": value for name, value in settings.items()}

    def entries(self):
        return sorted((self.home / "cache").iterdir())


@pytest.fixture
def server(aot):
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    has_put = nginx and "http_dav_module" in run(nginx, "-V")
    require(has_put, "needs nginx with its DAV module, which Debian's has and conda-forge's lacks")
    aot.write("k.hip", '#include "factor.h"\n' + BARE_KERNEL)
    aot.write("factor.h", "#define FACTOR 2\n")
    server = Server(aot)
    with subprocess.Popen(
        [nginx, "-e", server.home / "errors", "-c", server.home / "conf"]
    ) as process:
        wait_until((server.home / "pid").exists)
        yield server
        process.kill()


def test_another_machine_compiles_nothing_until_a_header_differs(aot, server):
    assert counts(assert_as_plain(aot, *COMMAND, env=server.env())) == (2, 0, 0)
    report = assert_as_plain(aot, *COMMAND, env=server.env())
    assert counts(report) == (0, 2, 0) and report["errors"] == ""
    for factor, outcome in (3, (2, 0, 0)), (2, (0, 2, 0)), (3, (0, 2, 0)):
        aot.write("factor.h", f"#define FACTOR {factor}\n")
        assert counts(assert_as_plain(aot, *COMMAND, env=server.env())) == outcome


def test_a_manifests_jobs_are_shared_too(aot, server):
    bare_project(aot, count=3)
    assert build(aot, env=server.env()) == (3, 0)
    expected = aot.read("demo.kbundle")
    assert build(aot, env=server.env()) == (0, 3)
    assert aot.read("demo.kbundle") == expected


def test_a_read_only_machine_takes_hits_and_writes_nothing(aot, server):
    assert_as_plain(aot, *COMMAND, env=server.env(READ_ONLY="1"))
    assert server.entries() == [] and "PUT" not in (server.home / "log").read_text()
    assert_as_plain(aot, *COMMAND, env=server.env())
    assert counts(assert_as_plain(aot, *COMMAND, env=server.env(READ_ONLY="1"))) == (0, 2, 0)


def test_a_server_that_takes_no_writes_still_gives_hits(aot, server):
    assert_as_plain(aot, *COMMAND, env=server.env())
    line = " ".join([str(CLI), "cc", *COMMAND, "-cuid=one"])
    report = hooked(
        aot, "sh", "-c", f"{line} -DNEW -o a.o && {line} -o k.o", env=server.env("no-put")
    )
    assert counts(report) == (2, 2, 0)
    assert (
        report["errors"].count("warning") == 1
        and "is not written to: it answered 405" in report["errors"]
    )


@pytest.mark.parametrize(
    ("path", "settings", "cause"),
    [
        ("cache", {"TOKEN": TOKEN + "-old"}, "it answered 401"),
        ("broken", {}, "it answered 500"),
        ("moved", {}, "it answered 302"),
        ("page", {}, "sent a damaged entry"),
        ("slow", {"TIMEOUT": "1s"}, "Timeout"),
        ("cache", {"CACHE": f"http://me:{TOKEN}@127.0.0.1:{{port}}/x"}, "connect"),
    ],
)
def test_a_bad_server_is_a_miss_and_one_warning_with_no_secret(aot, server, path, settings, cause):
    assert_as_plain(aot, *COMMAND, env=server.env())
    settings = {name: value.format(port=free_port()) for name, value in settings.items()}
    line = " ".join([str(CLI), "cc", *COMMAND, "-cuid=one"])
    script = f"{line} -o a.o & {line} -DOTHER -o b.o; wait"
    report = hooked(aot, "sh", "-c", script, env=server.env(path, **settings))
    assert counts(report) == (4, 0, 0) and aot.read("a.o") == aot.read("k.o")
    assert report["errors"].count("warning") == 1 and cause in report["errors"]
    assert TOKEN not in report["errors"]
    assert not any(
        TOKEN.encode() in path.read_bytes()
        for path in (aot.folder / ".home").rglob("*")
        if path.is_file() and not path.is_symlink()
    )


def test_lone_launchers_give_one_warning_between_them(aot, server):
    env = server.env("broken")
    said = [aot("cc", *COMMAND, f"-DN={n}", env=env).stderr for n in range(3)]
    assert "it answered 500" in said[0] and "" in said[1:]


@pytest.mark.parametrize("damage", ["cut", "flipped", "swapped"])
def test_a_damaged_entry_is_never_used(aot, server, damage):
    assert_as_plain(aot, *COMMAND, env=server.env())
    entries = {path: path.read_bytes() for path in server.entries()}
    largest = sorted(entries, key=lambda path: -len(entries[path]))[:6]
    for path, other in zip(largest, largest[1:] + largest[:1], strict=True):
        data = entries[path]
        flipped = data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]
        path.write_bytes({"cut": data[:-9], "flipped": flipped, "swapped": entries[other]}[damage])
    assert "damaged entry" in assert_as_plain(aot, *COMMAND, env=server.env())["errors"]
    assert counts(assert_as_plain(aot, *COMMAND, env=server.env())) == (0, 2, 0)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CACHE", f"ftp://me:{TOKEN}@host"),
        ("READ_ONLY", "perhaps"),
        ("TIMEOUT", "soon"),
        ("TOKEN", f"{TOKEN}\nHost: x"),
    ],
)
def test_a_bad_setting_is_named(aot, server, name, value):
    done = aot(
        "build", "--targets", "gfx942", "--", "true", env=server.env(**{name: value}), status=2
    )
    assert f"AITER_AOT_REMOTE_{name}: error" in done.stderr and TOKEN not in done.stderr

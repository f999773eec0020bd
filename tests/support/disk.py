"""A small file system in a mount namespace of its own, which ends with the shell that holds it."""

import subprocess
from contextlib import suppress
from pathlib import Path

import pytest


class Disk:
    def __init__(self, mount_point):
        mount_point.mkdir()
        self._mount_point = mount_point

    def __enter__(self):
        command = ["unshare", "--map-root-user", "--mount"]
        try:
            subprocess.run([*command, "mount", "-t", "tmpfs", "tmpfs", self._mount_point], check=True)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("cannot mount a file system in a private namespace")
        self._shell = subprocess.Popen(
            [*command, "sh", "-es", self._mount_point], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._mount("-t tmpfs -o size=8m tmpfs")
        self.path = Path(f"/proc/{self._shell.pid}/root{self._mount_point}")
        return self

    def __exit__(self, *_):
        self._shell.communicate()

    def fill(self, spare_bytes=0):
        self.free()
        with suppress(OSError), (self.path / "filler").open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))
        with (self.path / "filler").open("r+b") as file:
            file.truncate(file.seek(0, 2) - spare_bytes)

    def free(self):
        (self.path / "filler").unlink(missing_ok=True)

    def make_read_only(self):
        self._mount("-o remount,bind,ro")

    def _mount(self, options):
        print(f'mount {options} "$1"; echo done', file=self._shell.stdin, flush=True)
        assert self._shell.stdout.readline() == "done\n"

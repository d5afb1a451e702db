"""What `serve` and `drive` need of this machine: the extra `live`, and many sockets."""

import sys
from contextlib import suppress
from importlib.util import find_spec

from cat_sim.errors import InputError


def require(command: str, *packages: str) -> None:
    """Refuse a command whose packages are missing, but import none: Locust patches Python."""
    if missing := [package for package in packages if find_spec(package) is None]:
        raise InputError(
            f"cat-sim {command} needs {' and '.join(missing)}, from the extra `live`. "
            "Install cat-sim with it, as in: pip install '.[live]'"
        )


def allow_many_sockets() -> None:
    """Raise the limit on open files, usually 1,024, since each student holds a connection."""
    if sys.platform != "win32":
        import resource

        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

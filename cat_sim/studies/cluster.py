"""Running tasks on a Dask cluster, whose workers may differ from this machine, or vanish."""

import logging
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from cat_sim.errors import CellError, InputError, listing

_CONNECT_SECONDS = 10
_WAIT_FOR_WORKER_SECONDS = 60
_PATIENCE_SECONDS = 30
_POLL_SECONDS = 1


class ClusterLost(CellError):
    """The cluster can do no more work. It ends the run, which can be resumed."""


class OtherVersion(InputError):
    """A worker would give other results. It ends the run."""


def _version_reader() -> Callable[[], str]:
    """Make a function that names a machine's cat-sim, by its version and its source.

    A nested function is pickled with its code, so it runs beside any cat-sim, or none.
    """

    def version() -> str:
        import hashlib
        import importlib
        import pathlib

        try:
            cat_sim = importlib.import_module("cat_sim")
        except ImportError:
            return "no cat-sim"
        # Two checkouts may share a version number, so the source is compared too.
        if "_source_digest" not in vars(cat_sim):
            files = sorted(pathlib.Path(cat_sim.__path__[0]).rglob("*.py"), key=lambda f: f.parts)
            source = "".join(file.read_text("utf-8") for file in files)
            vars(cat_sim)["_source_digest"] = hashlib.sha256(source.encode()).hexdigest()[:8]
        return f"cat-sim {cat_sim.__version__} (source {vars(cat_sim)['_source_digest']})"

    return version


class Cluster:
    """A connection to a scheduler whose workers have the same cat-sim as this machine."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._version = _version_reader()
        self._refuse_other_versions(client.run(self._version).values())
        self.threads: int = sum(client.nthreads().values())

    def run(self, calls: Iterable[bytes], killed: Any) -> Iterator[Any]:
        """Yield each pickled call's result in order, or `killed` if it kills its workers."""
        version, ours = self._version, self._version()

        # A worker may join at any time, so each call checks the one that it lands on.
        def checked(call: bytes) -> tuple[str, Any]:
            import pickle

            return (theirs := version()), pickle.loads(call)() if theirs == ours else None

        pending: deque[Any] = deque()
        for call in calls:
            # The scheduler keeps a call's bytes, so it can give them to another worker if one dies.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                self._check_scheduler()
                pending.append(self._client.submit(checked, call, pure=False))
            if len(pending) > 3 * self.threads:
                yield self._result(pending.popleft(), killed)
        while pending:
            yield self._result(pending.popleft(), killed)

    def _result(self, future: Any, killed: Any) -> Any:
        from distributed import KilledWorker

        worker_seen = time.monotonic()
        while True:
            try:
                version, result = future.result(timeout=_POLL_SECONDS)
            except KilledWorker:
                return killed
            except TimeoutError:
                if self._has_workers():
                    worker_seen = time.monotonic()
                elif time.monotonic() - worker_seen > _PATIENCE_SECONDS:
                    what = f"has had no worker for {_PATIENCE_SECONDS:g} seconds"
                    raise self._lost(what) from None
            except (CancelledError, OSError) as error:
                raise self._lost("stopped answering") from error
            else:
                self._refuse_other_versions([version])
                return result

    def _has_workers(self) -> bool:
        self._check_scheduler()
        try:
            return bool(self._client.nthreads(callback_timeout=_PATIENCE_SECONDS))
        except (OSError, RuntimeError) as error:
            raise self._lost("stopped answering") from error

    def _check_scheduler(self) -> None:
        if self._client.status != "running":
            raise self._lost("stopped answering")

    def _lost(self, what: str) -> ClusterLost:
        return ClusterLost(
            f"the Dask scheduler at {self._address} {what}. Start the cluster again. The finished "
            "cells are kept, and the same command goes on from there."
        )

    def _refuse_other_versions(self, versions: Iterable[str]) -> None:
        if others := sorted(set(versions) - {self._version()}):
            raise OtherVersion(
                f"--scheduler {self._address}: a worker has {listing(others)}, and this machine "
                f"has {self._version()}. Results would differ. Install the same version of cat-sim "
                "on every worker, and restart them."
            )


@contextmanager
def open_cluster(address: str) -> Iterator[Cluster]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "--scheduler needs the extra `cluster`. Install cat-sim with it, as in: "
            "pip install '.[cluster]'"
        ) from error

    with ExitStack() as stack:
        # Dask logs every attempt to reach a lost scheduler with a traceback. One message is enough.
        for log in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL + 1)
        try:
            client = Client(address, timeout=_CONNECT_SECONDS)
            stack.callback(_close, client)
            client.wait_for_workers(1, timeout=_WAIT_FOR_WORKER_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(
                f"--scheduler {address}: {error}. Check the address, and that `dask scheduler` and "
                "a `dask worker` are running."
            ) from error
        yield Cluster(client, address)


def _close(client: Any) -> None:
    with suppress(OSError, CancelledError):
        client.close(timeout=_CONNECT_SECONDS)

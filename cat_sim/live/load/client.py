"""How a student's browser talks to the server."""

import inspect
import select
import ssl
import sys
from functools import cache
from typing import Any
from urllib.parse import urljoin, urlsplit

from gevent.monkey import get_original
from geventhttpclient.connectionpool import ConnectionPool
from locust.contrib.fasthttp import FastHttpSession
from locust.event import EventHook

_MAX_REDIRECTS = 5
_CONNECTIONS = 6  # As in a browser.
_NO_TIMEOUT = 1e6  # The scenario's `timeout` covers the whole attempt instead.
_REDIRECTS, _SAME_METHOD = (301, 302, 303, 307, 308), (307, 308)
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Client:
    """The client of `cat-sim serve`, and the pattern for your own, `--client module:Class`.

    Each student gets a client of their own. One call of a method is one attempt at a request, and
    any exception fails it. Your class needs `next`, and may have these methods too:

    - `login()` is called before the first item, and after each reconnection.
    - `KIND(answers)` is called for each request of a kind under `platform.every` or
      `platform.visit`.
    - `hand_in(answers)` ends a test whose time is up. Without it, `next` is called once more.

    Args:
        http: The student's connection to the server.
        student: The student's id.
        covariates: The student's covariates that the model uses, as texts by name. Your own
            `__init__` may leave this argument out.
    """

    def __init__(self, http: "Http", student: str, covariates: dict[str, str]) -> None:
        self.http = http
        self._student = {"student": student} | ({"covariates": covariates} if covariates else {})

    def next(self, answers: list[dict[str, Any]]) -> list[str]:
        """Ask the server for the next items.

        Args:
            answers: All the student's answers so far, each as `{"item": id, "score": 0 or more}`.

        Returns:
            The ids of the next items, or an empty list if the test is over. That last call counts
            as the diagnosis.
        """
        response = self.http.post("/next", json=self._student | {"answers": answers})
        match response.json():
            case {"done": True}:
                return []
            case {"done": False, "items": [_, *_] as items}:
                return list(items)
        raise BadReply(response.status_code, ", with a body that has neither items nor the end")


class Http:
    """One student's connection to the server of `--url`, which a client gets as `http`.

    It keeps the student's cookies, follows redirects within that server, and reaches no other.

    Attributes:
        headers: Headers that are sent with every request, such as `Authorization`.
    """

    def __init__(self, url: str, requests: EventHook) -> None:
        self.headers: dict[str, str] = {}
        self._session = FastHttpSession(
            base_url=url.rstrip("/"),
            request_event=requests,
            user=None,
            insecure=False,
            ssl_context_factory=lambda **_: tls_context(),
            concurrency=_CONNECTIONS,
            connection_timeout=_NO_TIMEOUT,
            network_timeout=_NO_TIMEOUT,
            max_retries=0,
        )
        self._server = _server_of(url)
        # Redirects and statuses are judged below. `allow_redirects=False` would not do: it swaps
        # this attribute and puts it back, under the student's other requests.
        agent: Any = self._session.client
        agent.redirect_response_codes, agent.valid_response_codes = (), range(1000)

    def get(self, path: str, **options: Any) -> Any:
        """Send a GET request. The arguments and the result are those of `request`."""
        return self.request("GET", path, **options)

    def post(self, path: str, **options: Any) -> Any:
        """Send a POST request. The arguments and the result are those of `request`."""
        return self.request("POST", path, **options)

    def request(self, method: str, path: str, **options: Any) -> Any:
        """Send a request, and wait for its whole reply. Any exception fails the attempt.

        Args:
            method: The HTTP method, such as `PUT`.
            path: What follows `--url`, or a whole address on the same server.
            **options: Those of Locust's `FastHttpSession`, such as `json`, `data` and `headers`.

        Returns:
            Locust's response, which has `json()`, `text`, `headers` and `status_code`.

        Raises:
            BadReply: If the status is not 2xx, the body is cut off, or a redirect leads to
                another server.
            ValueError: If `path` is the address of another server.
            OSError: If the connection fails.
        """
        headers = self.headers | options.pop("headers", {})
        url = path if urlsplit(path).scheme else f"{self._session.base_url}/{path.lstrip('/')}"
        if _server_of(url) != self._server:
            raise ValueError("the client asked for another server than --url, and nothing was sent")
        for _ in range(_MAX_REDIRECTS + 1):
            response = self._whole_reply(method, url, options | {"headers": dict(headers)})
            if (status := response.status_code) not in _REDIRECTS:
                break
            url = urljoin(url, response.headers.get("location") or url)
            if _server_of(url) != self._server:
                raise BadReply(status, ", a redirect to another server, which is not followed")
            if status not in _SAME_METHOD:
                method, options = "GET", {}
        if not 200 <= status < 300:
            raise BadReply(status)
        return response

    def close(self) -> None:
        """Close the connections. `drive` does this when the student leaves."""
        self._session.client.clientpool.close()

    def _whole_reply(self, method: str, url: str, options: dict[str, Any]) -> Any:
        # Streamed, since Locust hides an error in a body that it reads itself.
        streamed: dict[str, Any] = options | {"stream": True}
        response: Any = self._session.request(method, url, **streamed)
        if not response.status_code:
            raise response.error
        try:
            _ = response.content
        except Exception as error:
            raise BadReply(
                response.status_code, ", with a body that is cut off or broken"
            ) from error
        return response


class BadReply(Exception):
    """The server answered, but not with what was asked."""

    def __init__(self, status: int, remark: str = "") -> None:
        super().__init__(f"status {status}{remark}")
        self.status = status


@cache
def takes_covariates(client: type) -> bool:
    return "covariates" in inspect.signature(client).parameters


@cache
def tls_context() -> ssl.SSLContext:
    """Return one context for all students, since reading the system's certificates is slow."""
    return ssl.create_default_context()


def _server_of(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme)


def _is_idle(pool: ConnectionPool, connection: Any) -> bool:
    """Return whether a kept connection is still open, and has nothing to read."""
    if connection is None or connection.fileno() < 0:
        return False
    poll = get_original("select", "poll")()
    poll.register(connection, select.POLLIN)
    return not poll.poll(0)


# geventhttpclient's own check calls select(), which fails from the 1,024th socket on. Each request
# would then open a new connection. Windows has neither poll() nor that limit.
if sys.platform != "win32":
    ConnectionPool._is_socket_alive = _is_idle  # type: ignore[method-assign, assignment]

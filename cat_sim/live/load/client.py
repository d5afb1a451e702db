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


def _is_idle(pool: ConnectionPool, connection: Any) -> bool:
    """Whether a kept connection is still open, and has nothing to read."""
    if connection is None or connection.fileno() < 0:
        return False
    poll = get_original("select", "poll")()
    poll.register(connection, select.POLLIN)
    return not poll.poll(0)


# geventhttpclient's own check calls select(), which fails from the 1,024th socket on. Each request
# would then open a new connection. Windows has neither poll() nor that limit.
if sys.platform != "win32":
    ConnectionPool._is_socket_alive = _is_idle  # type: ignore[method-assign, assignment]


@cache
def tls_context() -> ssl.SSLContext:
    """One for all students, since reading the system's certificates takes many milliseconds."""
    return ssl.create_default_context()


class BadReply(Exception):
    """The server answered, but not with what was asked."""

    def __init__(self, status: int, remark: str = "") -> None:
        super().__init__(f"status {status}{remark}")
        self.status = status


class Http:
    """One student's connection to the server, with its cookies. It reaches no other server.

    A request raises an exception, which fails the attempt, unless it gets a whole 2xx reply.
    """

    def __init__(self, url: str, requests: EventHook) -> None:
        self.headers: dict[str, str] = {}
        """Sent with every request."""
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
        return self.request("GET", path, **options)

    def post(self, path: str, **options: Any) -> Any:
        return self.request("POST", path, **options)

    def request(self, method: str, path: str, **options: Any) -> Any:
        """Send a request to `path`, which follows `--url`, and return Locust's response.

        `options` are Locust's too, such as `json`, `data` and `headers`.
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


def _server_of(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme)


class Client:
    """The client of `cat-sim serve`. A user's own has the same two methods, and may have more."""

    def __init__(self, http: Http, student: str, covariates: dict[str, str]) -> None:
        self.http = http
        self._student = {"student": student} | ({"covariates": covariates} if covariates else {})

    def next(self, answers: list[dict[str, Any]]) -> list[str]:
        """Send all the answers so far, and return the next items' ids, or [] at the end."""
        response = self.http.post("/next", json=self._student | {"answers": answers})
        match response.json():
            case {"done": True}:
                return []
            case {"done": False, "items": [_, *_] as items}:
                return list(items)
        raise BadReply(response.status_code, ", with a body that has neither items nor the end")


@cache
def takes_covariates(client: type) -> bool:
    return "covariates" in inspect.signature(client).parameters

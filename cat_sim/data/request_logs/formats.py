"""The formats of the request logs that other programs write. To know another, add an entry."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cat_sim.data.tables.names import slugify

_COMMON = '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent'
_COMBINED = _COMMON + ' "$http_referer" "$http_user_agent"'
_MAIN = _COMBINED + ' "$http_x_forwarded_for"'
_NGINX_TIMES = (
    " $request_time",
    " $request_time $upstream_response_time",
    " $request_time $upstream_response_time $pipe",
    ' "$request_time"',
    ' "$request_time" "$upstream_response_time"',
    ' "$request_time" "$upstream_connect_time" "$upstream_response_time"',
)
_LABELLED_TIMES = (
    "rt=$request_time...",
    "... rt=$request_time...",
    '... rt="$request_time"...',
    "... request_time=$request_time...",
    '... request_time="$request_time"...',
)
_APACHE_COMMON = '%h - %u %t "%r" %>s %b'
_APACHE_COMBINED = _APACHE_COMMON + ' "%{Referer}i" "%{User-Agent}i"'
_ENVOY_START = '[$start_time] "$request" $status $response_flags'
_ENVOY_END = (
    ' $bytes_received $bytes_sent $duration_ms $upstream_service_time "$x_forwarded_for"'
    ' "$user_agent" "$request_id" "$authority" "$upstream_host"...'
)

_SERVERS = (
    ("nginx", _COMBINED + ' "$gzip_ratio"'),
    *(("nginx", start + end) for start in (_COMMON, _COMBINED, _MAIN) for end in _NGINX_TIMES),
    *(("nginx", _COMBINED + end) for end in _LABELLED_TIMES),
    ("nginx", _MAIN),
    ("Apache", _APACHE_COMMON),
    ("Apache", _APACHE_COMMON + " %D"),
    ("Apache", _APACHE_COMBINED),
    ("Apache", _APACHE_COMBINED + " %D"),
    ("Apache", _APACHE_COMBINED + " %I %O"),
)
LINE_FORMATS = (
    *_SERVERS,
    *((name, ("%v " if name == "Apache" else "$server_name ") + line) for name, line in _SERVERS),
    (
        "ingress-nginx",
        _COMBINED + " $request_length $request_time [$proxy_upstream_name]"
        " [$proxy_alternative_upstream_name] $upstream_addr $upstream_response_length"
        " $upstream_response_time $upstream_status $req_id...",
    ),
    (
        "Traefik",
        '$remote_addr - $remote_user [$start_time] "$request" $status $body_bytes_sent'
        ' "$referrer" "$user_agent" $request_count "$router" "$server_url" ${duration_ms}ms',
    ),
    ("Envoy", _ENVOY_START + _ENVOY_END),
    (
        "Istio",
        _ENVOY_START + ' $response_code_details $termination_details "$failure"' + _ENVOY_END,
    ),
    (
        "AWS load balancer",
        "$type $time $elb $client_ip:$client_port $target $request_processing_time"
        " $target_processing_time $response_processing_time $elb_status_code $target_status_code"
        ' $received_bytes $sent_bytes "$request" "$user_agent"...',
    ),
)
"""Each text log's program, and its line as `log_format` takes it. `...` is any further fields."""


@dataclass(frozen=True)
class LogLayout:
    """What the columns of one program's log mean."""

    name: str = ""
    known_by: str = ""
    """The headers by which such a log is recognised, as `slugify` spells them."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Role -> header, where the usual names do not tell."""
    extract: Mapping[str, str] = field(default_factory=dict)
    """Role -> a pattern whose group `value` picks the value out of a longer cell."""
    more_latencies: tuple[str, ...] = ()
    """Columns that are added to the latency."""
    no_latency: float | None = None
    """The number that stands for an unknown latency."""
    time_unit: str | None = None
    logged_at_end: bool = False
    where: Mapping[str, str] = field(default_factory=dict)
    """Header -> the value of the rows that are requests."""
    groups: Mapping[str, str] = field(default_factory=dict)
    """Header -> how it starts in a row that sums up several requests."""
    part_suffix: str = ""
    """A pattern for what follows a request's label in the rows for its parts."""
    refusal: str = ""
    """Why such a file is no request log."""

    @property
    def headers(self) -> tuple[str, ...]:
        """Every column that it reads."""
        return *self.known_by.split(), *self.columns.values(), *self.more_latencies, *self.where


def _k6(known_by: str, columns: dict[str, str], where: dict[str, str], vu: str = "") -> LogLayout:
    extract = {"student": vu} if vu else {}
    return LogLayout(
        "k6", known_by, columns, extract, time_unit="ms", logged_at_end=True, where=where
    )


_OWN = {"time": "sent", "student": "arrival", "status": "outcome"}
_K6_CSV = {"kind": "name", "latency": "metric_value"}
_K6_CSV_ROWS = {"metric_name": "http_req_duration"}
_K6_JSON = {"time": "data.time", "latency": "data.value"}
_K6_JSON |= {"kind": "data.tags.name", "status": "data.tags.status"}
_K6_JSON_ROWS = {"metric": "http_req_duration", "type": "Point"}

LAYOUTS = (
    LogLayout("cat-sim", "replication arrival sent latency", _OWN, where={"replication": "0"}),
    LogLayout("cat-sim", "arrival outcome sent latency", _OWN),
    LogLayout("nginx", "msec requesttime", {"time": "msec"}, logged_at_end=True),
    LogLayout("nginx", "timeiso8601", {"time": "time_iso8601"}, logged_at_end=True),
    LogLayout("nginx", "timelocal", {"time": "time_local"}, logged_at_end=True),
    *(
        LogLayout("nginx", f"requesttime {variable}", logged_at_end=True)
        for variable in ("remoteaddr", "remoteuser", "requesturi")
    ),
    LogLayout(
        "Traefik",
        "startutc duration requestpath",
        {"time": "StartUTC", "latency": "Duration", "kind": "RequestPath"}
        | {"student": "ClientUsername", "status": "DownstreamStatus"},
        time_unit="ns",
    ),
    LogLayout("Envoy", "starttime responsecode duration", {"time": "start_time"}, time_unit="ms"),
    LogLayout(
        "AWS load balancer",
        "targetprocessingtime elbstatuscode",
        {"latency": "target_processing_time", "status": "elb_status_code"},
        more_latencies=("request_processing_time", "response_processing_time"),
        no_latency=-1,
        time_unit="s",
        logged_at_end=True,
    ),
    LogLayout(
        "Google Cloud",
        "timestamp httprequestrequesturl",
        {"time": "timestamp", "kind": "httpRequest.requestUrl"}
        | {"latency": "httpRequest.latency", "status": "httpRequest.status"},
        {"latency": "^(?P<value>[^s]*)"},
        time_unit="s",
    ),
    LogLayout(
        "CloudFront",
        "xedgelocation csuristem",
        {"kind": "cs-uri-stem", "latency": "time-taken", "status": "sc-status"},
        time_unit="s",
        logged_at_end=True,
    ),
    LogLayout(
        "IIS",
        "time csuristem",
        {"student": "cs-username", "kind": "cs-uri-stem"}
        | {"latency": "time-taken", "status": "sc-status"},
        time_unit="ms",
        logged_at_end=True,
    ),
    LogLayout(
        "JMeter",
        "timestamp elapsed label",
        {"student": "threadName", "kind": "label", "latency": "elapsed"},
        time_unit="ms",
        groups={"responseMessage": "Number of samples in transaction"},
        part_suffix=r"(-[0-9]+)+$",
    ),
    _k6("metricname timestamp metricvalue vu", _K6_CSV | {"student": "vu"}, _K6_CSV_ROWS),
    _k6(
        "metricname timestamp metricvalue",
        _K6_CSV | {"student": "metadata"},
        _K6_CSV_ROWS,
        vu="(?:^|&)vu=(?P<value>[^&]+)",
    ),
    _k6("metric datavalue datatagsvu", _K6_JSON | {"student": "data.tags.vu"}, _K6_JSON_ROWS),
    _k6("metric datavalue datatime", _K6_JSON | {"student": "data.metadata.vu"}, _K6_JSON_ROWS),
    LogLayout(
        "Locust",
        "timestamp usercount totalrequestcount",
        refusal="is Locust's history, whose rows are readings of the totals so far, not students "
        "or requests. Give the server's own log, with a row for each request.",
    ),
)


def log_layout(header: list[str]) -> LogLayout:
    """Return the first layout that a header fits, or else an empty one."""
    keys = set(map(slugify, header))
    return next((one for one in LAYOUTS if keys.issuperset(one.known_by.split())), LogLayout())

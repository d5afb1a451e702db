"""One morning's requests, as each program logs them, and the traces and samples made of them."""

import json
import re

import numpy as np
import pytest

from cat_sim.data.read_options import LogOptions
from cat_sim.data.request_logs import lines as log_lines
from cat_sim.data.request_logs.requests import read_requests
from cat_sim.draws import Draws
from cat_sim.serving.workload.recorded import Samples, Trace
from tests.data.forms import advice, refusal

START = 1_776_153_600  # 2026-04-14 08:00 UTC.
REQUESTS = [
    (4, "bo", "/login", 250, 200),
    (0, "ann", "/login", 500, 200),
    (7, "ann", "/next", 125, 503),
    (9, "bo", "/next", 125, 200),
]
AGENT = r'"-" "Mozilla/5.0 (\"X11\"; 1.5)"'


def access_log(tail):
    for t, user, path, ms, status in REQUESTS:
        request = f'[14/Apr/2026:10:00:0{t} +0200] "POST {path}?u={user} HTTP/1.1" {status} 512'
        yield f"10.0.0.1 - {user} {request} {AGENT} {tail(ms)}"


def csv():
    yield "id,time,user,uri,status,latency_ms"
    for n, (t, user, path, ms, status) in enumerate(REQUESTS):
        yield f"{n},2026-04-14T08:00:0{t},{user},{path},{status},{ms}"


def json_lines():
    for t, user, path, ms, status in REQUESTS:
        keys = {"time_local": f"14/Apr/2026:08:00:0{t} +0000", "remote_user": user}
        yield json.dumps(keys | {"request_uri": path, "status": status, "request_time": ms / 1000})


def jmeter():
    yield "timeStamp,elapsed,label,responseCode,threadName,success,Latency,responseMessage"
    yield f'{START}000,999,Exam,200,ann,true,0,"Number of samples in transaction : 2, failing : 0"'
    for t, user, path, ms, status in REQUESTS:
        for part, share in (("", 1), ("-0", 5)):
            outcome = f"{status},{user},{status < 400}"
            yield f"{(START + t) * 1000},{ms // share},{path}{part},{outcome},1,OK"


def k6(vu="vu"):
    yield f"metric_name,timestamp,metric_value,method,name,status,{vu}"
    for t, user, path, ms, status in REQUESTS:
        tag = {"vu": user, "metadata": f"iter=0&vu={user}"}.get(vu, "")
        for metric, value in (("http_reqs", 1), ("http_req_duration", ms), ("http_req_waiting", 3)):
            yield f"{metric},{START + t},{value:f},POST,{path},{status},{tag}"


def k6_json(place="tags"):
    yield json.dumps({"type": "Metric", "data": {"name": "x"}, "metric": "http_req_duration"})
    for t, user, path, ms, status in REQUESTS:
        tags = {"name": path, "status": str(status)}
        data = {"time": f"2026-04-14T10:00:0{t}.000000001+02:00", "value": ms, "tags": tags}
        data[place] = data.get(place, {}) | {"vu": user}
        for metric in ("http_req_duration", "http_reqs"):
            yield json.dumps({"metric": metric, "type": "Point", "data": data})


def each(line):
    """`line` is a format for `str.format`, or the same for the values of a JSON record."""
    for t, user, path, ms, status in REQUESTS:
        fields = {"user": user, "path": path, "status": status, "iso": f"2026-04-14T08:00:0{t}.5Z"}
        fields |= {"t": t, "ms": ms, "s": ms / 1000, "ns": ms * 10**6, "rest": ms / 1000 - 0.003}
        if isinstance(line, str):
            yield line.format(**fields)
        else:
            yield re.sub(r"<(\w+)>", lambda name: str(fields[name[1]]), json.dumps(line))  # noqa: B023


ENVOY = '[{iso}] "POST {path} HTTP/2" {status} - @154 0 {ms} 9 "10.0.0.1" "a b" "id" "host" "h:80"'
ALB = (
    "h2 {iso} app/x/1a 192.0.2.1:4000 10.0.0.4:80 0.001 {rest:.3f} 0.002 {status} 200 500 61"
    ' "POST https://exam.example.org:443{path}?a=1 HTTP/2.0" "a b" - - arn "Root=1" "-" "-" 0'
)
GOOGLE = {"requestUrl": "https://exam.example.org<path>", "status": "<status>", "latency": "<s>s"}
TRAEFIK = {"ClientUsername": "<user>", "DownstreamStatus": "<status>", "Duration": "<ns>"}
IIS = "date time cs-method cs-uri-stem cs-username cs(User-Agent) sc-status time-taken"
NAMELESS = ("Envoy", "Istio", "AWS load balancer", "Google Cloud")
AT_END = ("nginx", "JSON lines", "k6", "IIS", "AWS", "ingress-nginx")

LOGS = {
    "ingress-nginx": [
        *access_log(
            lambda ms: f"500 {ms / 1000:.3f} [web-80] [] a:80, b:80 0, 61 0.001, 0.002 502, 200 f0"
        )
    ],
    "nginx with quoted times": [*access_log(lambda ms: f'"-" "{ms / 1000:.3f}" "0.001" "0.002"')],
    "nginx with its host": [f"x.org {line}" for line in access_log(lambda ms: ms / 1000)],
    "Traefik": [*access_log(lambda ms: f'1001 "exam@docker" "http://10.1.0.7:8000" {ms}ms')],
    "Traefik JSON": [*each(TRAEFIK | {"RequestPath": "<path>", "StartUTC": "<iso>", "time": "x"})],
    "Envoy": [*each(ENVOY.replace("@", ""))],
    "Istio": [*each(ENVOY.replace("@", 'via_upstream - "-" ') + " outbound a:1 b:2 c:3 - default")],
    "Envoy JSON": [
        *each(
            {"start_time": "<iso>", "path": "<path>", "response_code": "<status>"}
            | {"duration": "<ms>", "user": "<user>"}
        )
    ],
    "AWS load balancer": [*each(ALB)],
    "Google Cloud": [*each({"httpRequest": GOOGLE, "timestamp": "<iso>"})],
    "IIS": [
        "#Software: Microsoft Internet Information Services 10.0",
        f"#Fields: {IIS}",
        *each("2026-04-14 08:00:0{t} POST {path} {user} Mozilla/5.0 {status} {ms}"),
    ],
    "seconds": ["time,student,path,seconds,status", *each("{t},{user},{path},{s},{status}")],
    "k6 with metadata": [*k6("metadata")],
    "k6 JSON with metadata": [*k6_json("metadata")],
    "nginx": [*access_log(lambda ms: f"{ms / 1000:.3f}")],
    "nginx with labels": [*access_log(lambda ms: f'"-" uct=0.001 rt={ms / 1000:.3f} urt=0.002')],
    "Apache": [*access_log(lambda ms: ms * 1000)],
    "CSV": [*csv()],
    "JSON lines": [*json_lines()],
    "JMeter": [*jmeter()],
    "k6": [*k6()],
    "k6 JSON": [*k6_json()],
}


def arrivals(path, **options):
    return Trace(file=path, **options).times(Draws()).tolist()


@pytest.mark.parametrize("log", LOGS)
def test_each_layout(write, log):
    path = write(*LOGS[log])
    read = read_requests(path)
    times, students, *rest = map(list, zip(*sorted(REQUESTS), strict=True))
    milliseconds = (read.latency * 1000).round(6).tolist()
    assert [list(read.kind), milliseconds, [*map(int, read.status)]] == rest
    assert list(read.time) == times
    assert read.logged_at_end == log.startswith(AT_END)
    assert list(read.failed) == [False, False, True, False]
    if log not in NAMELESS:
        assert list(read.student) == students
        assert list(read.arrivals()) == arrivals(path) == [0, 4]
    logins = Samples(file=path, where={"kind": "/login"})
    assert list(logins.quantile(np.array([0.1, 0.9]))) == pytest.approx([0.25, 0.5])


def test_columns_and_where_in_a_log_of_ones_own(write):
    path = write("wann;wer;was;dauer;pod", "0;a;x;250;1", "3;b;x;500;2", "5;c;y;750;1")
    columns = {"time": "wann", "student": "wer", "kind": "was", "latency": 4}
    read = read_requests(path, LogOptions(columns=columns, where={"pod": 1}, time_unit="ms"))
    assert (list(read.student), list(read.latency)) == (["a", "c"], [0.25, 0.75])
    assert "Choose from: 1, 2" in refusal(arrivals, path, where={"pod": 3})


def test_requests_are_never_taken_for_students(write):
    nameless = [
        line.replace(" - bo ", " - - ").replace(" - ann ", " - - ") for line in LOGS["nginx"]
    ]
    for lines, column in ((nameless, "path"), (k6("extra_tags"), "name")):
        path = write(*lines)
        where = advice(refusal(arrivals, path), "where", **{column: "/login"})
        assert arrivals(path, **where) == [0, 4]
    path = write("time,id,uri", "0,1,/login", "3,2,/next")
    assert "a row for each request" in refusal(arrivals, path)


def test_readings_are_never_taken_for_students(write):
    path = write("Timestamp,User Count,Name,Requests/s,Total Request Count", f"{START},50,All,4,0")
    for read in (arrivals, read_requests, lambda file: Samples(file=file)):
        assert "Locust's history" in refusal(read, path)


def test_a_line_that_is_no_request(write):
    assert "line 5: 'oops' does not fit" in refusal(arrivals, write(*LOGS["nginx"], "oops"))
    assert "line 5: 'oops' is not a whole" in refusal(arrivals, write(*LOGS["JSON lines"], "oops"))


def test_a_servers_own_messages_are_left_out_aloud(write, noted):
    messages = "I0414 08:00:01.2  7 controller.go:190] reload", "2026/04/14 08:00:02 [warn] 3#3: x"
    assert len(read_requests(write(messages[0], *LOGS["ingress-nginx"], messages[1])).time) == 4
    assert "2 lines are the server's own messages" in noted[0]


def test_bytes_are_no_latency(write):
    assert read_requests(write(*access_log(lambda ms: "640 5120"))).latency is None


@pytest.mark.parametrize(
    "log_format",
    [
        '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent'
        ' "$http_referer" "$http_user_agent" $a $b ${duration_ms}',
        """log_format own '$ip - $remote_user [$time_local] '\n  '"$request"... $duration_ms';""",
        '%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i" %k %O %{ms}T',
        r'LogFormat "%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{X}i\" %k %O %{ms}T" own',
    ],
)
def test_an_unknown_format_is_refused_until_it_is_given(write, log_format):
    path = write(*access_log(lambda ms: f"7 5120 {ms}"))
    assert "no log format that cat-sim knows" in refusal(read_requests, path)
    read = read_requests(path, LogOptions(log_format=log_format))
    assert list(read.latency) == [0.5, 0.25, 0.125, 0.125]
    assert list(read.student) == ["ann", "bo", "ann", "bo"]
    assert read.logged_at_end == ("$" in log_format)


@pytest.mark.parametrize("log", ["ingress-nginx", "IIS", "k6 JSON", "Google Cloud"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_is_the_same_in_any_blocks_and_as_windows_saves_it(
    tmp_path, write, monkeypatch, log, encoding
):
    whole = read_requests(write(*LOGS[log]))
    (path := tmp_path / "log").write_bytes("\r\n".join(LOGS[log]).encode(encoding))
    monkeypatch.setattr(log_lines, "_BLOCK_BYTES", 501)
    cut = read_requests(path)
    for name in ("time", "kind", "latency", "failed"):
        assert list(getattr(cut, name)) == list(getattr(whole, name))


def test_counts_over_time_are_asked_about_and_then_spread_over_their_rows(write):
    counts = [5, 20, 300, 1200.4, 900.4, 200.2, 50, 10, 5, 1]
    rows = (f"2026-03-02 09:0{minute}:00,{count}" for minute, count in enumerate(counts))
    path = write("Time,logins", *rows)
    assert "columns: {count: 'logins'}" in refusal(arrivals, path)
    times = arrivals(path, columns={"count": "logins"})
    assert len(times) == 2692
    assert np.histogram(times, np.arange(0, 601, 60))[0] == pytest.approx(counts, abs=1)
    assert np.histogram(times, [180, 210, 240])[0] == pytest.approx([600, 600], rel=0.1)
    assert "the column 'students'" in refusal(arrivals, write("time,students", "0,40", "60,80"))
    assert "the column 'x'" in refusal(arrivals, write("time,x", "0,4 K", "60,8 K", "120,1 K"))
    assert "below 0" in refusal(arrivals, write("time,n", "0,1", "9,-1"), columns={"count": "n"})


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("Start time", "2025-03-{} {}"),
        ("start_date,start_time", "2025-03-{},{}"),
        ("clock,day", "{1},2025-03-{0}"),
        ("date,time", "{}.03.2025,{}"),
        ("Tag,time", "2025-03-{} 00:00:00,{}"),
        ("Tag,time", "202503{},{}"),
        ("when", "2025/03/{} {}"),
        ("time,room", "{}/03/2025 {},1"),
        ("time,room", "3/{}/25 {} AM,1"),
        ("time,Started", "12.5,{} March 2025  {} AM"),
        ("time", "{} March 2025 {}"),
    ],
)
def test_days_are_never_folded_into_one(write, header, form):
    stamps = (13, "09:00:00"), (13, "09:00:30"), (14, "09:00:10")
    assert arrivals(write(header, *(form.format(*stamp) for stamp in stamps))) == [0, 30, 86_410]


@pytest.mark.parametrize("header", ["date", "Tag"])
def test_a_date_that_cannot_be_read_is_not_dropped(write, header):
    path = write(f"{header},time", "45720,09:00:00", "45720,09:00:30", "45721,09:00:10")
    assert "'45720 09:00:00' is no date" in refusal(arrivals, path)
    assert "no time of day" in refusal(arrivals, write(header, "2025-03-04", "2025-03-04"))


def test_one_student_under_two_spellings(write, noted):
    assert arrivals(write("time,user", "0,Zoë", "1,Zoe\u0308", "2,bo", "3,Bo.")) == [0, 2, 3]
    assert "'bo' and 'Bo.' are read as two students" in noted[0]


def test_a_moodle_export_is_a_trace(write):
    path = write(
        "Surname,First name,Email address,State,Started on,Grade/1.00,Q. 1 /1.00",
        "Aa,Bb,a@example.com,Finished,3 May 2024  9:00 AM,1.00,1.00",
        "Cc,Dd,c@example.com,Finished,3 May 2024  9:02 AM,0.00,0.00",
        "Overall average,,,,,0.50,0.50",
    )
    assert arrivals(path) == [0, 120]


def test_times_without_a_header(write):
    path = write("500", "1500", "4000")
    options = advice(refusal(arrivals, path), "header")
    assert arrivals(path, **options, time_unit="ms") == [0.5, 1.5, 4]
    units = advice(refusal(Samples, file=path, **options), "time_unit")
    assert Samples(file=path, **options, **units).quantile(np.array([0.0])) == 0.5


@pytest.mark.parametrize(("scale", "seconds"), [(1, 0.08), (0.001, 0.08), (2, 0.16)])
def test_milliseconds_are_converted_once(write, scale, seconds):
    samples = Samples(file=write("duration_ms", "80"), scale=scale)
    assert samples.quantile(np.array([0.5])) == pytest.approx(seconds)

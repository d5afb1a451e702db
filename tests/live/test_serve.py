import json
import socket
from contextlib import closing
from http.client import HTTPConnection

import pytest

import cat_sim
from benchmarks.servers import started
from cat_sim.config.loading import Document
from cat_sim.live.exam import Exam, open_exam
from cat_sim.live.server import MAX_BODY_BYTES
from tests.cli.harness import cat
from tests.examples import bank_of, fitted_scenario

STRATEGY = cat_sim.Strategy(first={"use": "initiald", "k": 2}, then="d_rule", stop={"length": 5})
RELEASE = cat_sim.prepare_release(cat_sim.GDM().using(bank_of(30, 2)), STRATEGY)


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    cat_sim.save_release(RELEASE, folder := tmp_path_factory.mktemp("release"))
    with started("cat_sim", "serve", folder, "--port", 0, "--set", "seed=3") as (url, _):

        def send(body, method="POST", path="/next"):
            with closing(HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
                connection.request(method, path, json.dumps(body) if type(body) is dict else body)
                response = connection.getresponse()
                return response.status, json.load(response)

        yield send


def test_a_saved_release_is_served_as_a_session_gives_it_and_a_restart_loses_nothing(ask):
    session, answers, exchanges = cat_sim.Session(RELEASE, "ann", seed=3), [], []
    while True:
        body = {"student": "ann", "answers": [{"item": i, "score": s} for i, s in answers]}
        status, reply = ask(body)
        assert (status, reply["done"], reply["items"]) == (200, session.done, session.next_items())
        exchanges.append((body, list(answers), reply))
        if session.done:
            break
        for item in reply["items"]:
            answers.append((item, len(answers) % 2))
            session.answer(*answers[-1])
    assert list(reply["mastery"].values()) == pytest.approx(session.mastery.tolist())
    for body, given, reply in reversed(exchanges):
        assert ask(body)[1] == reply == Exam(RELEASE, 3).reply("ann", given)
    assert ask(None, "GET", "/health")[0] == 200


def test_a_response_is_scored_by_the_models_coding(ask):
    said = [{"item": item, "response": "TRUE"} for item in FIRST]
    assert ask({"student": "ann", "answers": said}) == ask(answering(*((one, 1) for one in FIRST)))


def test_one_history_does_not_leak_into_another():
    exam = Exam(RELEASE)
    first, second = exam.reply("bo", [])["items"]
    for scores in ((0, 0), (0, 1), (1, 1), (0, 0)):
        exam.reply("bo", [(first, scores[0])])
        given = [(first, scores[0]), (second, scores[1])]
        assert exam.reply("bo", given) == Exam(RELEASE).reply("bo", given)


FIRST = cat_sim.Session(RELEASE, "ann", seed=3).next_items()
UNASKED = next(item for item in RELEASE.tracker.pool.items if item not in FIRST)


def answering(*pairs):
    return {"student": "ann", "answers": [{"item": item, "score": one} for item, one in pairs]}


@pytest.mark.parametrize(
    "body, status, cause",
    [
        (b"student=ann", 400, "Invalid JSON"),
        (b"\xff\xfe", 400, "Invalid JSON"),
        (b"[]", 422, "should be an object"),
        ({"answers": []}, 422, "student: Field required"),
        ({"student": "ann", "anwsers": []}, 422, "anwsers"),
        ({"student": "ann", "covariates": {"class": ["4b"]}}, 422, "covariates.class"),
        ({"student": "ann", "answers": [{"item": FIRST[0]}]}, 422, "a `score` or a `response`"),
        ({"student": "ann", "answers": [{"item": FIRST[0], "response": 2}]}, 422, "one of 0, 1"),
        (answering((FIRST[0], 0.5)), 422, "answers.0.score"),
        (answering((FIRST[0], 10**30)), 422, "from 0 to 1"),
        (answering(("nothing", 1)), 422, "nothing"),
        (answering((UNASKED, 1)), 422, "not on offer"),
        (answering((FIRST[0], 1), (FIRST[0], 0)), 422, "already has the score"),
        pytest.param(b" " * (MAX_BODY_BYTES + 1), 413, "larger than", id="too large"),
    ],
)
def test_a_bad_body_gets_a_4xx_that_names_the_cause(ask, body, status, cause):
    found, reply = ask(body)
    assert found == status and cause in reply["error"]


def test_a_scenarios_diagnoser_gives_the_mastery():
    scenario = fitted_scenario(strategies={"cat": {"then": "d_rule"}}, diagnoser="item_mean")
    exam = open_exam(Document.open(scenario))
    for score in (0, 1):
        answers = []
        while items := (reply := exam.reply("ann", answers))["items"]:
            answers += [(item, score) for item in items]
        assert len(answers) == max(scenario["k"])
        assert set(reply["mastery"].values()) == {score}  # The tracker is never so sure.


@pytest.mark.parametrize("diagnoser", [None, {"use": "gdm", "covariates": ["covariate"]}])
def test_covariates_move_the_test_and_its_result_and_never_leak_between_requests(diagnoser):
    scenario = fitted_scenario(
        data={"synthetic": {"students": 200, "items": 20, "answers": 15, "covariate": 0.85}},
        model={"use": "gdm", "covariates": ["covariate"]},
        strategies={"cat": {"then": "max_info"}},
        diagnoser=diagnoser,
    )
    exam, results = open_exam(Document.open(scenario)), []
    for value in (-2, None, 2.0):
        answers, known = [], {"covariate": value}
        session = cat_sim.Session(exam.release, "ann", scenario["seed"], covariates=known)
        while items := (reply := exam.reply("ann", answers, known))["items"]:
            assert items == session.next_items()
            answers.append((items[0], len(answers) % 2))
            session.answer(*answers[-1])
        assert list(reply["mastery"].values()) == pytest.approx(session.mastery.tolist())
        results.append(session.mastery.mean())
    assert results[0] < results[1] < results[2]


def test_a_port_that_is_taken_is_refused_before_anything_is_fitted():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cat("serve", "demo", "--port", taken.getsockname()[1], status=2).stderr

"""The column names that are understood without an option, and the spellings of a missing value.

The names are slugs, as `slugify` makes them. In each list the most telling come first.
"""

import re

# ASSISTments has user_id, problem_id and skill_id; the Item Response Warehouse id, resp and rt.
CLEARLY_STUDENT = (
    *("student", "studentid", "userid", "user", "anonstudentid", "studentnumber", "stuid"),
    *("person", "personid", "examinee", "examineeid", "learner", "learnerid", "pupil", "pupilid"),
    *("candidate", "candidateid", "participant", "participantid", "respondent", "respondentid"),
)
_ACCOUNT = ("idnumber", "subjectid", "username", "emailaddress", "email")
STUDENT = (*CLEARLY_STUDENT, "id", *_ACCOUNT)
FULL_NAME = ("name", "studentname", "fullname")
NAME_PARTS = ("firstname", "givenname", "lastname", "surname", "familyname")
ID_OR_NAME = frozenset((*STUDENT, *FULL_NAME, *NAME_PARTS))
ITEM = (
    *("item", "itemid", "problemid", "problem", "questionid", "question", "itemname"),
    *("exerciseid", "exercise", "exerid", "problemname"),
)
CLEARLY_CORRECT = ("correct", "iscorrect", "answeredcorrectly", "resp")
CORRECT = (*CLEARLY_CORRECT, "score", "outcome", "response", "result", "answer", "value")
CHOSEN = ("response", "answer", "option", "choice", "chosen", "answervalue", "useranswer", "resp")
"""The option that a student chose."""
KEY_ROW = ("key", "answerkey")
RIGHT_OPTION = (
    *(*KEY_ROW, "correctanswer", "correctoption", "correctresponse", "rightanswer", "solution"),
    *("answer", "correct", "option"),
)
CONCEPT = (
    *("concept", "conceptid", "skillid", "skill", "skillname", "kc", "knowledgecode", "attribute"),
)
SECONDS = ("seconds", "rt", "msfirstresponse")
ORDER = (
    *("orderid", "starttime", "startedon", "started", "timestamp", "datetime", "createdat"),
    *("timedone", "answeredat", "submittedat", "attempt", "attemptnumber", "date", "wave"),
)
PASSAGE = ("stid", "passage", "passageid", "stimulus", "stimulusid", "testlet", "testletid")
ROW_NUMBER = ("no", "nr", "number", "rollno", "rollnumber", "index")
REMARKS = ("remark", "remarks", "comment", "comments", "note", "notes")
TOTAL = ("total", "totalscore", "sum", "sumscore", "score", "rawscore", "points", "totalpoints")
OUTCOME = (
    *(*TOTAL, "mark", "marks", "totalmarks", "percent", "percentage", "average", "mean"),
    *("result", "correct", "rank", "pass", "passed"),
)
"""What is worked out from a student's answers."""
FLAGS = ("gender", "sex", "female", "male", "pass", "passed")
ABOUT_STUDENTS = ID_OR_NAME | {
    *(*ORDER, *ROW_NUMBER, *REMARKS, *OUTCOME, *FLAGS, "weight", "booklet", "form"),
    *("class", "group", "section", "school", "teacher", "age", "year", "grade"),
}
"""Columns of a wide file that are seldom items."""

# The columns of request logs and traces.
TIME = (
    *("time", "arrival", "arrived", "timestamp", "starttime", "startedon", "started", "seconds"),
    *("datetime", "timelocal", "timeiso8601", "ts", "date", "msec"),
)
VISITOR = (*CLEARLY_STUDENT, "remoteuser", "sessionid", *_ACCOUNT, "userfullname")
"""It lacks `id`, which in a log numbers the rows."""
KIND = (
    *("kind", "endpoint", "route", "path", "uri", "requesturi", "url", "request", "method"),
    *("eventname", "xenvoyoriginpath"),
)
LATENCY = (
    *("latency", "requesttime", "responsetime", "elapsed", "duration", "microseconds"),
    *("latencyms", "requesttimems", "responsetimems", "elapsedms", "durationms"),
    *("durations", "upstreamresponsetime"),
)
METHOD = ("method", "requestmethod", "csmethod", "httprequestrequestmethod", "datatagsmethod")
CLIENT = ("remoteaddr", "clientip", "cip", "clienthost", "httprequestremoteip", "xforwardedfor")
STATUS = ("status", "statuscode", "responsecode", "httpstatus")
COUNT = ("count", "n", "arrivals", "students", "users", "vus", "requests", "rate", "value")

MISSING = ("", "na", "nan", "n/a", "#n/a", "<na>", "null")
"""How programs write a cell that has no value, in lower case."""
NO_VALUE = ("", "NA", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null")
"""The same among ids and free text, where Nan is someone's name."""
NOBODY = (*NO_VALUE, "None", "undefined", "\\N", "-", ".", "?")
"""What stands in place of a student's id."""

MOODLE_QUESTION = re.compile(
    r"^(?P<item>[^\W\d_]{1,2}(?:\.\s*|\s+)[0-9]+"
    r"|(?:[^\W\d_]{1,6}\.|[^\W\d_]{1,2}\s)[^/]{1,16}?(?=\s+/))"
    r"(?P<sure>\s*)/\s*(?P<marks>[0-9]+(?:[.,][0-9]+)?)$"
)
"""A question and its marks, such as `Q. 1 /2.00`. A grade has no space before the stroke."""

_ROW_NAMES = re.compile(r"|Unnamed: 0|\.\.\.1")


def slugify(name: str) -> str:
    """Reduce a name to its letters and digits in lower case: `Student ID` is `studentid`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def is_unnamed(name: str) -> bool:
    """Tell whether this is the header that R or pandas leaves above row names."""
    return bool(_ROW_NAMES.fullmatch(name))

"""The column names that are understood without an option, the most telling first."""

import re

# ASSISTments has user_id, problem_id and skill_id; the Item Response Warehouse id, resp and rt.
STUDENT = (
    *("student", "studentid", "userid", "user", "anonstudentid", "studentnumber", "stuid"),
    *("person", "personid", "examinee", "examineeid", "learner", "learnerid", "pupil", "pupilid"),
    *("candidate", "candidateid", "participant", "participantid", "respondent", "respondentid"),
    *("id", "idnumber", "subjectid", "username", "emailaddress", "email"),
)
FULL_NAME = ("name", "studentname", "fullname")
NAME_PARTS = ("firstname", "givenname", "lastname", "surname", "familyname")
ITEM = (
    *("item", "itemid", "problemid", "problem", "questionid", "question", "itemname"),
    *("exerciseid", "exercise", "exerid"),
)
CORRECT = (
    *("correct", "iscorrect", "answeredcorrectly", "resp", "score", "outcome", "response"),
    *("result", "answer", "value"),
)
CONCEPT = (
    *("concept", "conceptid", "skillid", "skill", "skillname", "kc", "knowledgecode", "attribute"),
)
SECONDS = {"seconds": 1.0, "rt": 1.0, "msfirstresponse": 0.001}
"""With the seconds in one unit."""
ORDER = ("orderid", "starttime", "startedon", "started", "timestamp", "date")
TOTAL = ("total", "totalscore", "sum", "sumscore", "score")

KNOWN = frozenset((*STUDENT, *ITEM, *CORRECT, *CONCEPT))

MISSING = ("", "na", "nan", "n/a", "#n/a", "<na>", "null")
"""How programs write a cell that has no value, in lower case."""

_ROW_NAMES = re.compile(r"|Unnamed: 0|\.\.\.1")


def key_of(name: str) -> str:
    """One spelling of a column's name, so that `Student ID` is `student_id`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def is_unnamed(name: str) -> bool:
    """Whether this is the header that R or pandas leaves above row names."""
    return bool(_ROW_NAMES.fullmatch(name))

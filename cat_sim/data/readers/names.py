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
ORDER = (
    *("orderid", "starttime", "startedon", "started", "timestamp", "datetime", "createdat"),
    *("attempt", "attemptnumber", "date"),
)
ROW_NUMBER = ("no", "nr", "number", "rollno", "rollnumber", "index")
REMARKS = ("remark", "remarks", "comment", "comments", "note", "notes")
ABOUT_STUDENTS = frozenset(
    (
        *(*STUDENT, *FULL_NAME, *NAME_PARTS, *ORDER, *ROW_NUMBER, *REMARKS),
        *("total", "totalscore", "sum", "sumscore", "score", "rawscore", "points", "totalpoints"),
        *("mark", "marks", "totalmarks", "grade", "percent", "percentage", "average", "mean"),
        *("result", "correct", "pass", "passed", "rank", "weight", "booklet", "form"),
        *("class", "group", "section", "school", "teacher", "gender", "sex", "female", "male"),
        *("age", "year"),
    )
)
"""Columns of a wide file that are no items."""

KNOWN = frozenset((*STUDENT, *ITEM, *CORRECT, *CONCEPT))
LEADING = frozenset((*STUDENT, *FULL_NAME, *NAME_PARTS, *ITEM, *SECONDS, *ORDER, "time"))
"""What a header often starts with, and a row of data does not."""

MISSING = ("", "na", "nan", "n/a", "#n/a", "<na>", "null")
"""How programs write a cell that has no value, in lower case."""

_ROW_NAMES = re.compile(r"|Unnamed: 0|\.\.\.1")


def key_of(name: str) -> str:
    """One spelling of a column's name, so that `Student ID` is `student_id`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def is_unnamed(name: str) -> bool:
    """Whether this is the header that R or pandas leaves above row names."""
    return bool(_ROW_NAMES.fullmatch(name))

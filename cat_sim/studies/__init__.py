"""Running a scenario: the studies, the runner and its workers."""

"""Reading students' answers, in wide or long layout, into a `Dataset`."""

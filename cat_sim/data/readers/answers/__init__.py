"""Reading students' answers into a `Dataset`.

`read` runs the steps. `layouts` recognises other programs' exports, and `wide` or `long` finds the
columns. `scoring`, `codes` and `keys` turn cells into scores, and `model_coding` takes over the
options of a saved model. `attempts` holds the result, and keeps one answer for each item.
"""

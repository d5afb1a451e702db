# Which start predicts a new student best? `cat-sim list` shows what else can be named.
study: cold_start
seed: 1
data:
  $data
folds: 5            # Every student is tested once, by a model that never saw them.
held_out: 0.2       # The share of each student's answers that is kept for scoring.
k: [1, 2, 3, 5, 8]  # The test lengths to score.
strategies:
  random: {first: random}
  initiald: {first: initiald}
  cat: {then: d_rule}
  hybrid: {first: {use: initiald, k: 3}, then: d_rule}

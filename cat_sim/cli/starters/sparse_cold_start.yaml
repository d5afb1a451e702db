# Which start predicts a new student best? `cat-sim list` shows what else can be named.
study: cold_start
seed: 1
replications: 3
data:
  $data
p_n: 0.2            # The share of students that the model never sees, and who are replayed.
k: [1, 2, 3, 5, 8]  # The test lengths to score.
strategies:
  random: {first: random}
  initiald: {first: initiald}
  cat: {then: d_rule}
  hybrid: {first: {use: initiald, k: 3}, then: d_rule}
# Each of your students answered only a small part of the bank, and a replay can ask nothing else.
# Synthetic students follow the fitted model with the whole bank open, so they show the exposure.
sweep:
  population: [replay, synthetic]

# InitialD's experiment on Fraction, with the default calibration, and the D-rule given its prior.
title: InitialD on Fraction, with the default model
study: cold_start
seed: 1
data: {dataset: fraction}
folds: 5
held_out: 0  # The paper scores all items, the asked ones included.
k: [1, 2, 3, 5, 8, 12, 15]
strategies:
  random: {first: random}
  uncertainty: {first: uncertainty}
  initiald: {first: initiald}
  cat: {then: {use: d_rule, prior: false}}
  cat_with_prior: {then: d_rule}
model: {predict: plug_in}
published:
  source: J.-J. Vie's thesis, chapter "dpp"
  values:
    - {name: random, metric: log_loss, k: [3, 8, 15], value: [0.842, 0.543, 0.387]}
    - {name: uncertainty, metric: log_loss, k: [3, 8, 15], value: [0.882, 0.761, 0.517]}
    - {name: initiald, metric: log_loss, k: [3, 8, 15], value: [0.608, 0.376, 0.302]}
    - {name: cat, metric: log_loss, k: [3, 8, 15], value: [0.757, 0.515, 0.355]}
    - {name: initiald, metric: distance, k: [3, 8, 15], value: [1.355, 0.859, 0.502]}
    - {name: cat, metric: distance, k: [3, 8, 15], value: [1.446, 1.015, 0.355]}

# InitialD's experiment on TIMSS 2003, with the default calibration, and the D-rule given its prior.
title: InitialD on TIMSS 2003, with the default model
study: cold_start
seed: 1
data: {dataset: timss2003}
folds: 5
held_out: 0  # The paper scores all items, the asked ones included.
k: [1, 2, 3, 5, 8, 12, 16, 20]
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
    - {name: random, metric: log_loss, k: [3, 12, 20], value: [1.019, 0.705, 0.512]}
    - {name: uncertainty, metric: log_loss, k: [3, 12, 20], value: [1.098, 0.981, 0.714]}
    - {name: initiald, metric: log_loss, k: [3, 12, 20], value: [0.793, 0.582, 0.494]}
    - {name: cat, metric: log_loss, k: [3, 12, 20], value: [1.081, 0.875, 0.603]}
    - {name: initiald, metric: distance, k: [3, 12, 20], value: [1.845, 0.972, 0.465]}
    - {name: cat, metric: distance, k: [3, 12, 20], value: [1.894, 1.224, 0.464]}

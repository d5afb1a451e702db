format: 1
study: cold_start
seed: 0
replications: 1
data:
  attempts: first
  scaling: 1.0
  bank: {items: 8, concepts: 2}
population: {use: synthetic, returning: false, past: 0.5, students: 12, shift: 0.0,
  slope_error: 0.0, intercept_error: 0.0, guess: 0.0, slip: 0.0}
held_out: 0.2
p_n: 0.2
model: {use: gdm, correlated: true, slope_prior: 1.0, intercept_prior: 3.0, estimator: map,
  predict: posterior}
metrics: [rmse, max_exposure]
k: [2]
strategies:
  a:
    first: {use: initiald, features: slopes, kernel: linear, best_of: 1}
  b:
    then: {use: d_rule, prior: true}
sweep: {}

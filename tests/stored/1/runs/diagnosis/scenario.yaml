format: 1
study: diagnosis
seed: 0
replications: 1
data:
  attempts: first
  scaling: 1.0
  synthetic: {items: 6, concepts: 2, students: 30, answers: 6}
held_out: 0.2
p_n: 0.2
model: {use: gdm, correlated: true, slope_prior: 1.0, intercept_prior: 3.0, estimator: map,
  predict: posterior}
metrics: [log_loss]
diagnosers:
  gdm: {use: gdm, correlated: true, slope_prior: 1.0, intercept_prior: 3.0, estimator: map,
    predict: posterior}
  mean: {use: item_mean}
setting: inductive
sweep: {}

format: 1
study: platform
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
metrics: [latency_p95, completion_rate]
strategies:
  a:
    then: {use: d_rule, prior: true}
    stop: {use: length, length: 2}
arrivals: {use: burst, students: 12, at: 0.0, spread: 1.0}
think_time: {use: constant, value: 1.0}
platform:
  workers: 2
  service:
    next_item: {use: constant, value: 0.2}
    diagnosis: {use: constant, value: 0.1}
  cancel: queued
warm_up: 0.0
window: 60.0
targets:
  latency_p95: {max: 1.0}
plan:
  parameter: platform.workers
  between: [1.0, 4.0]
  tolerance: 0.01
sweep: {}

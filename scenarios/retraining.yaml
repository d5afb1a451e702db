# ICDM diagnoses a newcomer at once. What would they gain by waiting for a retrained model?
title: Instant diagnosis against waiting for a retrained model
study: platform
seed: 1
replications: 3
data: {dataset: ecpe}
population: {use: replay, returning: true}
diagnoser: icdm
strategies:
  hybrid: {first: {use: initiald, k: 4}, then: d_rule, stop: {length: 10}}
arrivals: {use: poisson, rate: 1, duration: 15min}
think_time: {use: lognormal, median: 20s, sigma: 0.5}
platform:
  workers: 2
  service:
    first_stage: {use: exponential, mean: 100ms}
    next_item: {use: exponential, mean: 50ms}
    diagnosis: 30ms
keep: []
sweep:
  platform.retraining: [null, {every: 11min, duration: 3min, tracker: false, wait: true}]
  arrivals.rate: [1, 2]
  p_n: [0.2, 0.8]

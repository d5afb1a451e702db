# A 15-second stall ends. Why does the platform stay down, and does a bounded queue bring it back?
title: A retry storm and its cure
study: platform
seed: 1
replications: 3
data:
  synthetic: {students: 1000, items: 120, concepts: 4, answers: 30}
population: {use: synthetic, students: 10000}
strategies:
  hybrid: {first: {use: initiald, k: 4}, then: d_rule, stop: {length: 12}}
arrivals: {use: poisson, rate: 4, duration: 30min}
think_time: {use: lognormal, median: 20s, sigma: 0.6}
platform:
  workers: 4
  service:
    first_stage: {use: exponential, mean: 250ms}
    next_item: {use: exponential, mean: 50ms}
    diagnosis: 30ms
  timeout: 3s
  cancel: never  # The server cannot tell that a browser has stopped waiting.
  retry: {attempts: 6, backoff: 2s}
  stalls: [{at: 10min, duration: 15s}]
keep: []
sweep:
  platform.queue: [null, 40]

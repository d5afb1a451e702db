# How do latency and diagnosis change as students come faster, and more of them are new?
title: Arrival rate and the share of new students
study: platform
seed: 1
replications: 3
data: {dataset: ecpe}
population: {use: replay, returning: true}
diagnoser: icdm
strategies:
  hybrid: {first: {use: initiald, k: 4}, then: d_rule, stop: {length: 10}}
arrivals: {use: poisson, rate: 2, duration: 20min}
warm_up: 8min
think_time: {use: lognormal, median: 30s, sigma: 0.6}
platform:
  workers: 2
  service:
    first_stage: {use: exponential, mean: 300ms}
    next_item: {use: exponential, mean: 40ms}
    diagnosis: 30ms
keep: []
sweep:
  arrivals.rate: [1, 2, 3, 4]
  p_n: [0.1, 0.5, 0.9]

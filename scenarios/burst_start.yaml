# In a burst, what does InitialD's single request save over a start that adapts after every item?
title: One bundle against an adaptive start, in a burst
study: platform
seed: 1
replications: 5
data:
  synthetic: {students: 1500, items: 200, concepts: 5, answers: 40}
population: {use: synthetic, students: 3000}
strategies:
  initiald: {first: {use: initiald, k: 8}, then: d_rule, stop: {length: 12}}
  adaptive: {then: d_rule, stop: {length: 12}}
arrivals: {use: burst, students: 3000, spread: 2min}
think_time: {use: lognormal, median: 20s, sigma: 0.6}
platform:
  workers: 8
  service:  # Equal, so that only the number of requests differs.
    first_stage: {use: exponential, mean: 80ms}
    next_item: {use: exponential, mean: 80ms}
    diagnosis: 30ms
  timeout: 10s
  retry: {attempts: 2, backoff: 2s}
keep: []
sweep:
  platform.workers: [4, 6, 8, 12]

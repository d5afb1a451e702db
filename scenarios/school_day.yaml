# Lessons start on the hour. Does autoscaling keep up with a school day, and what does it save?
title: A school day, with and without spare workers
study: platform
seed: 1
replications: 3
data:
  synthetic: {students: 1000, items: 120, concepts: 4, answers: 30}
population: {use: synthetic, students: 20000}
strategies:
  hybrid: {first: {use: initiald, k: 4}, then: d_rule, stop: {length: 12}}
arrivals:  # Time 0 is eight in the morning.
  - {use: daily, students: 12000, day: 8h, profile: [2, 5, 6, 5, 1, 4, 3, 1]}
  - {use: burst, students: 2000, at: 1h, spread: 3min}
  - {use: burst, students: 2000, at: 2h, spread: 3min}
  - {use: burst, students: 2000, at: 5h, spread: 3min}
think_time: {use: lognormal, median: 30s, sigma: 0.6}
platform:
  workers: 1
  service:
    first_stage: {use: exponential, mean: 250ms}
    next_item: {use: exponential, mean: 80ms}
    diagnosis: 100ms
  timeout: 15s
  retry: {attempts: 3, backoff: 2s}
  autoscale: {max_workers: 16, start_up: 90s, cool_down: 10min}
keep: []
sweep:
  platform.workers: [1, 3, 8]

# An exam opens at nine and 3,000 students log in within two minutes. How many workers does it need?
title: The start of an exam
study: platform
seed: 1
replications: 5
data:
  synthetic: {students: 1500, items: 200, concepts: 5, answers: 40}
population: {use: synthetic, students: 3000}
diagnoser: icdm
strategies:
  hybrid: {first: {use: initiald, k: 4}, then: d_rule, stop: {length: 16}}
arrivals: {use: burst, students: 3000, spread: 2min}
think_time: {use: lognormal, median: 40s, sigma: 0.5, item_sigma: 0.3, student_sigma: 0.2}
platform:
  workers: 8
  service:
    first_stage: {use: lognormal, median: 250ms, sigma: 0.5}
    next_item: {use: lognormal, median: 60ms, sigma: 0.5}
    diagnosis: 30ms
  timeout: 10s
  retry: {attempts: 3, backoff: 2s}
  patience: 90s
  time_limit: 30min
targets:
  latency_p95.first_stage: {max: 2s}
  completion_rate: {min: 0.99}
plan: {parameter: platform.workers, between: [1, 32]}

# How much of the D-rule's accuracy survives when no item may be shown to too many students?
title: Accuracy against exposure
study: cold_start
seed: 1
data:
  bank: {items: 1000, concepts: 8}
  correlation: 0.5
population: {use: synthetic, students: 10000}
held_out: 0
k: [8]
metrics: [rmse, bias, coverage, max_exposure, overlap]
keep: []
strategies:
  random: {first: random}
  initiald: {first: initiald}
  tempered_bundle: {first: {use: tempered, sharpness: 2}}
  sharpness_4: {then: {use: d_rule, sharpness: 4}}
  best_of_20: {then: {use: among_best, n: 20}}
  capped_at_10: {then: d_rule, exposure: {max: 0.1}}
  capped_at_24: {then: d_rule, exposure: {max: 0.24}}
  d_rule: {then: d_rule}

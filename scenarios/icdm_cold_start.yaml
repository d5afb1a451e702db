# Which first items help ICDM most? InitialD and its rivals ask, and ICDM diagnoses.
title: Cold start on Fraction, diagnosed by ICDM
study: cold_start
seed: 1
replications: 2
data: {dataset: fraction}
folds: 5
diagnoser: icdm
k: [1, 2, 3, 5, 8, 12, 16]
strategies:
  random: {first: random}
  uncertainty: {first: uncertainty}
  initiald: {first: initiald}
  d_rule: {then: d_rule}
  hybrid: {first: {use: initiald, k: 4}, then: d_rule}

# How long must a test be, to reach a standard error or to decide pass or fail?
title: Fixed and variable test lengths
study: cold_start
seed: 1
data:
  bank: {items: 300, concepts: 1}
population: {use: synthetic, students: 5000}
held_out: 0
metrics: [rmse, bias, coverage, classification_accuracy, reliability, test_length, max_exposure]
strategies:
  fixed_length: {then: d_rule, stop: {length: 20}}
  multistage:
    first: {use: initiald, k: 5}
    then: {use: multistage, k: 5, sharpness: 4}
    stop: {length: 20}
  standard_error: {then: d_rule, stop: {use: standard_error, error: 0.3, max_length: 40}}
  pass_or_fail: {then: d_rule, stop: {use: classification, cut: 0, min_length: 5, max_length: 40}}

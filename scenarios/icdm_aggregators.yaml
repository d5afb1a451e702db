# Does the paper's ICDM gain from attention, or is the mean of a node's neighbours enough?
title: Aggregators on Fraction, as in the ICDM paper's Figure 9(a)
study: diagnosis
seed: 1
replications: 3
data: {dataset: fraction}
whole_records: false  # The paper holds out a fifth of every student's answers.
metrics: [accuracy, doa, log_loss]
diagnosers:
  mean: {use: icdm, variant: paper, aggregator: mean}
  pool: {use: icdm, variant: paper, aggregator: pool}
  gat: {use: icdm, variant: paper, aggregator: gat}
  gatv2: {use: icdm, variant: paper, aggregator: gatv2}
  item_mean: item_mean
published:
  source: "Inductive Cognitive Diagnosis for Fast Student Learning in Web-Based Online Intelligent Education Systems, Table 3"
  values:
    - {name: mean, metric: accuracy, value: 0.7188}

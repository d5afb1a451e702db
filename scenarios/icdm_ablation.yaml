# Which parts of the paper's ICDM matter for new Fraction students?
title: Ablations on Fraction, beside the ICDM paper's Table 5
study: diagnosis
seed: 1
replications: 5
data: {dataset: fraction}
whole_records: false  # The paper holds out a fifth of every student's answers.
metrics: [accuracy, doa, log_loss]
diagnosers:
  glif: {use: icdm, variant: paper, interaction: glif}
  glif_no_concepts: {use: icdm, variant: paper, interaction: glif, student_concepts: false}
  glif_no_dropout: {use: icdm, variant: paper, interaction: glif, edge_dropout: false}
  glif_no_transformation: {use: icdm, variant: paper, interaction: glif, transformation: false}
  ncdm: {use: icdm, variant: paper, interaction: ncdm}
  ncdm_no_concepts: {use: icdm, variant: paper, interaction: ncdm, student_concepts: false}
  ncdm_no_dropout: {use: icdm, variant: paper, interaction: ncdm, edge_dropout: false}
  ncdm_no_transformation: {use: icdm, variant: paper, interaction: ncdm, transformation: false}
  mirt: {use: icdm, variant: paper, interaction: mirt}
  mirt_no_concepts: {use: icdm, variant: paper, interaction: mirt, student_concepts: false}
  mirt_no_dropout: {use: icdm, variant: paper, interaction: mirt, edge_dropout: false}
  mirt_no_transformation: {use: icdm, variant: paper, interaction: mirt, transformation: false}
  item_mean: item_mean
published:
  source: "Inductive Cognitive Diagnosis for Fast Student Learning in Web-Based Online Intelligent Education Systems, Table 5"
  values:
    - {name: glif, metric: accuracy, value: 0.7188}
    - {name: glif, metric: doa, value: 0.7140}
    - {name: glif_no_concepts, metric: accuracy, value: 0.6998}
    - {name: glif_no_concepts, metric: doa, value: 0.6813}
    - {name: glif_no_dropout, metric: accuracy, value: 0.7158}
    - {name: glif_no_dropout, metric: doa, value: 0.7011}
    - {name: glif_no_transformation, metric: accuracy, value: 0.6648}
    - {name: glif_no_transformation, metric: doa, value: 0.6593}
    - {name: ncdm, metric: accuracy, value: 0.7193}
    - {name: ncdm, metric: doa, value: 0.6662}
    - {name: ncdm_no_concepts, metric: accuracy, value: 0.7189}
    - {name: ncdm_no_concepts, metric: doa, value: 0.6623}
    - {name: ncdm_no_dropout, metric: accuracy, value: 0.7168}
    - {name: ncdm_no_dropout, metric: doa, value: 0.6565}
    - {name: ncdm_no_transformation, metric: accuracy, value: 0.6482}
    - {name: ncdm_no_transformation, metric: doa, value: 0.6134}
    - {name: mirt, metric: accuracy, value: 0.7373}
    - {name: mirt, metric: doa, value: 0.8220}
    - {name: mirt_no_concepts, metric: accuracy, value: 0.7359}
    - {name: mirt_no_concepts, metric: doa, value: 0.8060}
    - {name: mirt_no_dropout, metric: accuracy, value: 0.7370}
    - {name: mirt_no_dropout, metric: doa, value: 0.8029}
    - {name: mirt_no_transformation, metric: accuracy, value: 0.6574}
    - {name: mirt_no_transformation, metric: doa, value: 0.6469}

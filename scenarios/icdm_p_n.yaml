# How do diagnoses hold up as more of the students are new, and fewer are left to train on?
title: The share of new students on Fraction, as in the ICDM paper's Figure 7
study: diagnosis
seed: 1
replications: 5
data: {dataset: fraction}
whole_records: false  # The paper holds out a fifth of every student's answers.
diagnosers:
  icdm: icdm
  paper_glif: {use: icdm, variant: paper, interaction: glif}
  gdm: {use: gdm, learned_priors: false}  # Fixed priors, like those of the baselines.
  mirt: mirt
  item_mean: item_mean
sweep:
  p_n: [0.2, 0.4, 0.6, 0.8, 0.9]
published:
  source: "Inductive Cognitive Diagnosis for Fast Student Learning in Web-Based Online Intelligent Education Systems, Table 3"
  values:
    - {name: paper_glif, metric: accuracy, value: 0.7188, where: {p_n: 0.2}}
    - {name: paper_glif, metric: doa, value: 0.7140, where: {p_n: 0.2}}

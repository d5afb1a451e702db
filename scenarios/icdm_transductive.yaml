# Do the ICDM paper's results come back on Fraction students whom the models trained on?
title: Known students on Fraction, beside the ICDM paper's Table 2
study: diagnosis
setting: transductive
seed: 1
replications: 5
data: {dataset: fraction}
diagnosers:
  icdm: icdm
  paper_glif: {use: icdm, variant: paper, interaction: glif}
  paper_ncdm: {use: icdm, variant: paper, interaction: ncdm}
  paper_mirt: {use: icdm, variant: paper, interaction: mirt}
  kancd: kancd
  kscd: kscd
  rcd: rcd
  ncdm: ncdm
  dina: dina
  gdm: {use: gdm, learned_priors: false}  # Fixed priors, like those of the baselines.
  mirt: mirt
  item_mean: item_mean
published:
  source: "Inductive Cognitive Diagnosis for Fast Student Learning in Web-Based Online Intelligent Education Systems, Table 2"
  values:
    - {name: paper_glif, metric: auc, value: 0.9053}
    - {name: paper_glif, metric: accuracy, value: 0.8397}
    - {name: paper_glif, metric: prediction_rmse, value: 0.3496}
    - {name: paper_ncdm, metric: auc, value: 0.9026}
    - {name: paper_ncdm, metric: accuracy, value: 0.8331}
    - {name: paper_ncdm, metric: prediction_rmse, value: 0.3517}
    - {name: paper_mirt, metric: auc, value: 0.8934}
    - {name: paper_mirt, metric: accuracy, value: 0.8195}
    - {name: paper_mirt, metric: prediction_rmse, value: 0.3606}
    - {name: kancd, metric: auc, value: 0.9031}
    - {name: kancd, metric: accuracy, value: 0.8386}
    - {name: kancd, metric: prediction_rmse, value: 0.3515}
    - {name: kscd, metric: auc, value: 0.8956}
    - {name: kscd, metric: accuracy, value: 0.8227}
    - {name: kscd, metric: prediction_rmse, value: 0.3573}
    - {name: rcd, metric: auc, value: 0.8601}
    - {name: rcd, metric: accuracy, value: 0.7848}
    - {name: rcd, metric: prediction_rmse, value: 0.4058}
    - {name: ncdm, metric: auc, value: 0.7756}
    - {name: ncdm, metric: accuracy, value: 0.5264}
    - {name: ncdm, metric: prediction_rmse, value: 0.4994}
    - {name: dina, metric: auc, value: 0.6623}
    - {name: dina, metric: accuracy, value: 0.5547}
    - {name: dina, metric: prediction_rmse, value: 0.5436}
    - {name: mirt, metric: auc, value: 0.8609}
    - {name: mirt, metric: accuracy, value: 0.7890}
    - {name: mirt, metric: prediction_rmse, value: 0.3903}

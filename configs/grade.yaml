# A glioma grader beside 22 other classifiers, on BraTS label volumes or their features. Add --data.root.
grader: logistic # el_apmc is the paper's ensemble, which `model` sets.
data:
  folds: 5
  repeats: 5
model:
  n_estimators: 100
  mean: power

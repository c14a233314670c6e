# Fibonacci-Net on 44 classes as in Roy et al. 2025. Related scans inflate the random split's score.
keep: last
data:
  name: brain-44
  split: random
  image_size: 224
  batch_size: 8
  augmentations: []
model:
  network:
    class_path: fibonet.models.Fibonacci
    init_args:
      blocks: 7
      in_channels: 3
      stem: pooled
  lr: 1.0e-4
  weight_decay: 0.0
  schedule: paper
  loss: plain
  label_smoothing: 0.0
  locate: false
trainer:
  max_epochs: 25

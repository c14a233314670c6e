# fibonet run, format 4
output: null
ckpt_path: null
teacher: null
finder: null
keep: last
score_test: true
seed_everything: 0
data:
  root: data
  name: null
  split: grouped
  split_seed: 0
  split_file: null
  val_fraction: 0.2
  test_fraction: 0.2
  patient_pattern: null
  patient_folders: null
  image_size: 32
  crop: false
  batch_size: 4
  augmentations:
  - name: HorizontalFlip
    p: 0.5
  - name: Affine
    scale:
    - 0.85
    - 1.15
    translate_percent:
    - -0.08
    - 0.08
    rotate:
    - -15
    - 15
    p: 0.9
  - name: RandomGamma
    gamma_limit:
    - 70
    - 140
    p: 0.8
  num_workers: null
  folds: null
  fold: null
  repeats: 1
  slices: tumour
  central_share: 0.4
  healthy: null
model:
  network:
    class_path: fibonet.models.Fibonacci
    init_args:
      blocks: 6
      in_channels: 1
      stem: strided
      skip_2_to_4: true
      skip_3_to_5: true
      skip_width: 24
      light: true
      dropout: 0.0
  lr: 0.003
  weight_decay: 0.05
  schedule: warmup_linear
  warmup: 0.1
  loss: plain
  label_smoothing: 0.1
  focal_gamma: 2.0
  optimizer: muon
  flip_average: true
  factors: false
  teacher_answers: 0.5
  teacher_features: 3.0
  locate: null
gradcam:
  scans: 0
  every: null
  method: layercam
  layer: null
  to_wandb: false
trainer:
  accelerator: cpu
  devices: 1
  max_epochs: 40
  num_sanity_val_steps: 0
  enable_progress_bar: false
  enable_model_summary: false

# EfficientNet-B0 from ImageNet, without a locator. Its weights are under the Apache 2.0 licence.
# Add --data.root, or put one of {4,15,44}class.yaml before it.
data:
  image_size: 160
model:
  lr: 1.0e-3
  optimizer: adamw
  locate: false
  network:
    class_path: fibonet.models.Backbone
    init_args:
      name: efficientnet_b0.ra_in1k
trainer:
  max_epochs: 8

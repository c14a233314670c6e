# The recommended pretrained model: EfficientNet-B0 with a locator. The finder outlines scans that have no mask.
# The weights of EfficientNet-B0 and of the finder's DINOv2 are under the Apache 2.0 licence.
# Add --data.root, or put one of {4,15,44}class.yaml before it.
finder: shipped
data:
  image_size: 160
model:
  lr: 1.0e-3
  optimizer: adamw
  network:
    class_path: fibonet.models.Backbone
    init_args:
      name: efficientnet_b0.ra_in1k
trainer:
  max_epochs: 10

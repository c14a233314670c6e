# Synthetic phantoms, generated on first use. Needs no download.
data:
  name: phantoms
  image_size: 64
trainer:
  max_epochs: 15

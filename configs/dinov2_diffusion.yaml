# Frozen DINOv2 features of six nuScenes photos, lifted to the top view, under a diffusion head.
model:
  encoder:
    class_path: BevEncoder
    init_args:
      backbone: vit_small_patch14_dinov2.lvd142m
      pretrained: true
      frozen: true
      stride: 14
      frames: 2
  head:
    class_path: DiffusionHead
  image_size: [126, 350]
  learning_rate: 0.0003
data:
  images: photos
  batch_size: 16
  workers: 4
trainer:
  max_epochs: 20

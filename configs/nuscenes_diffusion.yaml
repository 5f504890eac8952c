# Diffusion Policy on six nuScenes photos, with a pretrained ResNet-18.
model:
  encoder:
    class_path: BevEncoder
    init_args:
      backbone: resnet18.a1_in1k
      pretrained: true
      frames: 2
  head:
    class_path: DiffusionHead
    init_args:  # small enough that ten steps cost a fraction of the backbone; see docs/speed.md
      layers: 2
      heads: 4
      feed_forward: 512
      plans: 1
      temperature: 0.3
  image_size: [128, 352]
  learning_rate: 0.0003
data:
  images: photos
  batch_size: 16
  workers: 4
trainer:
  max_epochs: 20

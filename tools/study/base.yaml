# What all of the study's policies share. It is apart from configs/, which follow from the study.
model:
  encoder:
    class_path: BevEncoder
    init_args:
      backbone: plainnet
      stride: 8
      width: 64
      channels: 24
      ahead: 48.0
      behind: 0.0
      aside: 16.0
      cell: 2.0
      heights: [0.5]
      frames: 1
      mask_weight: 0.0
  cameras: [CAM_FRONT]
  learning_rate: 0.008
  muon: true
  ema: true
data:
  images: rendered
  held_scenes: 2048
  batch_size: 32
  perturbed: 0.8
  rare_repeats: 4
  mirrored: 0.5
  val_split: null
trainer:
  devices: 1
  enable_progress_bar: false

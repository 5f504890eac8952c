# ACT on rendered images, sized for one CPU core.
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
      heights: [0.5]
  head:
    class_path: ActHead
    init_args:
      width: 64
      heads: 4
      feed_forward: 128
      encoder_layers: 1
      decoder_layers: 2
      posterior_layers: 1
  cameras: [CAM_FRONT_LEFT, CAM_FRONT, CAM_FRONT_RIGHT]
  image_size: [48, 96]
  learning_rate: 0.008
  muon: true
data:
  images: rendered
  held_scenes: 2048
  batch_size: 32
  rare_repeats: 4
  mirrored: 0.5
trainer:
  max_steps: 3000
  check_val_every_n_epoch: null
  val_check_interval: 1500
  num_sanity_val_steps: 1

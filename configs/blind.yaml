# A small ACT head without cameras: speed, speed limit and command alone.
model:
  encoder:
    class_path: StateEncoder
  head:
    class_path: ActHead
    init_args:
      width: 128
      heads: 4
      feed_forward: 256
      encoder_layers: 0
      decoder_layers: 2
      posterior_layers: 1
      latent: 8
  learning_rate: 0.006
  weight_decay: 0.05
  muon: true
data:
  images: blank
  held_scenes: 2048
  batch_size: 64
  perturbed: 0.0
  mirrored: 0.5
trainer:
  max_steps: 1000

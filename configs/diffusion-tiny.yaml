# The network of diffusion-tiny.
model:
  encoder:
    class_path: IpmEncoder
    init_args:
      width: 160
      channels: [48, 96]
      view_ahead: true
      route_mask: true
      standstill: true
      mask_weight: 0.025
  head:
    class_path: DiffusionHead
    init_args:
      width: 160
      heads: 4
      feed_forward: 320
      layers: 2
      draws: 4
      sampling_steps: 4
      plans: 8
      temperature: 0.3
      error: l1
  codec: drivepolicy.models.codec.ResidualCodec
  image_size: [48, 128]
  learning_rate: 0.004
  weight_decay: 0.05
  muon: true
data:
  images: rendered
  held_scenes: 3000
  batch_size: 48
  perturbed: 0.3
  mirrored: 0.5
  restyled: 0.25
  remounted: 0.25
  rare_repeats: 3
trainer:
  max_steps: 2000

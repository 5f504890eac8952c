# Fine-tunes act-photo on your own drives, among generated ones that it practises on.
model:
  encoder:
    class_path: PhotoEncoder
    init_args:
      width: 160
      channels: [48, 96]
      view_ahead: true
      route_mask: true
      standstill: true
      mask_weight: 0.025
  head:
    class_path: ActHead
    init_args:
      width: 160
      heads: 4
      feed_forward: 320
      encoder_layers: 0
      decoder_layers: 2
      posterior_layers: 1
      latent: 8
  codec: drivepolicy.models.codec.ResidualCodec
  image_size: [140, 336]
  start_from: act-photo
  learning_rate: 0.0005
  weight_decay: 0.05
  muon: true
data:
  held_scenes: 1000
  batch_size: 32
  perturbed: 0.3
  mirrored: 0.3
  restyled: 0.25
  miscalibrated: 0.6
  uncommanded: 0.4
  adapting_photos: 120
dagger:
  episodes: 16
  every: 50
  scenarios: [basic, town, basic, hard, tight-town]
  share: 0.6
trainer:
  max_steps: 300

# The network of diffusion-tiny, as it trains in each of the stages of tools/train_shipped.py.
model:
  encoder:
    class_path: IpmEncoder
    init_args:
      mask_weight: 0.02
  head:
    class_path: DiffusionHead
    init_args:
      width: 128
      heads: 4
      feed_forward: 256
      layers: 2
      draws: 2
      sampling_steps: 4
      plans: 8
  image_size: [48, 128]
  learning_rate: 0.006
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

# Trains a photo policy on generated drives alone. Give it after act-photo or diffusion-photo.
model:
  cameras: [dashcam]
dagger:
  episodes: 64
  every: 100
  scenarios:
    [basic, hard, town, basic, curves, tight-town, traffic-light, basic, hard, unruly-town, blocked-lane, junction, basic, roundabout, pedestrian, stop-sign]
  share: 0.9
  kept_rounds: 40
  focus: 0.8
  latency: 0.3
  demonstrations: 320
data:
  images: classes
  held_scenes: 320
  batch_size: 96
  val_split: null
  mirrored: 0.5
  restyled: 1.0
  remounted: 0.25
  rare_repeats: 3
  rerigged: 0.55
  camera_counts: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 3, 4]
  dropped: 0.15
  miscalibrated: 0.6
  uncommanded: 0.4

# No cameras: speed, acceleration, yaw rate and the papers' leaky command. Zhai et al. (AD-MLP) and
# Li et al. (BEV-Planner) found that these alone match published planners on L2.
model:
  encoder:
    class_path: StateEncoder
    init_args:
      width: 64
      motion: true
  head:
    class_path: RegressionHead
    init_args:
      width: 64
      heads: 4
      feed_forward: 128
      layers: 2
      error: l1
  leaky_command: true
  learning_rate: 0.002
  weight_decay: 0.1
data:
  images: blank
  batch_size: 64
  perturbed: 0.0
  mirrored: 0.5
trainer:
  max_epochs: 40
  check_val_every_n_epoch: 10

# Diffusion Policy's convolutional form, on six nuScenes photos: two frames, predicted noise, EMA.
model:
  encoder:
    class_path: CameraEncoder
    init_args:
      backbone: resnet18.a1_in1k
      frames: 2
  head:
    class_path: DiffusionHead
    init_args:
      denoiser: unet
      prediction: noise
      draws: 1
      sampler: ddpm
      sampling_steps: 100
      temperature: 1.0
      plans: 1
  learning_rate: 0.0001
  weight_decay: 0.000001
  ema: true
data:
  images: photos
  batch_size: 16
  workers: 4
trainer:
  max_epochs: 20

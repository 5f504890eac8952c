# ACT at the sizes and rates of its paper, on six nuScenes photos.
model:
  encoder:
    class_path: CameraEncoder
    init_args:
      backbone: resnet18.a1_in1k
      pretrained: true
      width: 512
  head:
    class_path: ActHead
    init_args:
      width: 512
      heads: 8
      feed_forward: 3200
      encoder_layers: 4
      decoder_layers: 7
      posterior_layers: 4
      beta: 10.0
      dropout: 0.1
  learning_rate: 0.00001
  weight_decay: 0.0001
data:
  images: photos
  batch_size: 8
  workers: 4
trainer:
  max_epochs: 20
